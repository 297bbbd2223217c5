"""A recording's inertial measurements: their files, their calibration, and what the samples settle alone."""
