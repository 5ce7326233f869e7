"""Poses, the camera model and frames over time. Imports nothing else of ours but the error type."""
