"""Prepared TFDS data sets: writing one, opening one, and reading its records."""
