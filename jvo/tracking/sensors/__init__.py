"""Models of the cameras: the rig, its clock, the lens and the rolling shutter."""
