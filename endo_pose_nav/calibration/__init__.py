"""Registration, the camera's calibration, hand-eye and time offset, and the check of a rig."""
