"""From fits and a motion prior to weighted hypotheses."""
