"""What the odometry tasks learn from: recordings with true or tracked poses, cut into splits."""
