"""Runs a loader in other processes, out of the way of the training process and of its lock."""
