"""Calibration files. `reading.read_rig` recognises each form by its content."""
