"""Measurements from images: corners, matches, depths and dense alignment."""
