"""The configs and checkpoints of the PointGoal navigation odometry (Partsey et al., 2022)."""
