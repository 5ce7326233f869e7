"""How far a pose can be trusted, and the faults of the sensors."""
