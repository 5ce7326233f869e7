"""Bags, messages, images and other programs' files, without ROS."""
