"""ROS 2 nodes, one in each file."""
