"""Bags, images, trajectories and calibration files, without ROS."""
