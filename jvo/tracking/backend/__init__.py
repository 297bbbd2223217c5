"""Estimation: the pose of a frame, its health, and the window of keyframes."""
