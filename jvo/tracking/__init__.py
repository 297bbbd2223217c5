"""Odometry with no training."""
