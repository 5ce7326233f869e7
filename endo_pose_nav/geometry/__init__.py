"""Poses, the camera model and frames over time."""
