"""Paths round a circle, whose ATE has a closed form."""

from pathlib import Path

import numpy as np

from jvo.trajectory import Trajectory
from tests.trajectory.paths import poses, save_tum


def ring(error=0.0, count=100, radius=10.0, hz=10):
    """Heights alternate by `error`, which no rigid motion undoes: an even count has exactly that ATE."""
    angle = 2 * np.pi * np.arange(count) / count
    positions = [radius * np.cos(angle), error * (-1.0) ** np.arange(count), radius * np.sin(angle)]
    return Trajectory(poses(np.transpose(positions)), 1.4e9 + np.arange(count) / hz)


def save(*paths, error=0.0, rows=slice(None), **shape):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        save_tum(path, ring(error, **shape).take(rows))


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def values(method):
    return {name: cell["value"] for name, cell in method["sequences"].items()}
