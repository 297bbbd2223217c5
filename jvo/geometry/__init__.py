"""Poses, cameras and warping. `host` and `camera` are float64 NumPy, and do not import JAX."""
