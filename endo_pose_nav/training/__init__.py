"""Training the networks. It needs neither Open3D nor ROS, except to simulate clips."""
