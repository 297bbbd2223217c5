"""A run's folder and its checkpoints: writing them, resuming from them, and importing weights as one."""
