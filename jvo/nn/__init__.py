"""Layers and backbones that tasks share. Images are (batch, height, width, channels)."""
