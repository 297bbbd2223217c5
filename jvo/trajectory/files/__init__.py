"""Trajectories as text: the reader of tables, what their columns mean, and the formats."""
