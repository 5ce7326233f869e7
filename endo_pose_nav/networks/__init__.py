"""PRISM and DaAPNet, their shared blocks and their weights. It imports without Open3D or ROS."""
