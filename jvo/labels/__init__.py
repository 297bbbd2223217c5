"""What the two odometry tasks share: recordings with true or tracked poses, their splits, and refinement."""
