"""Tracks rendered rooms through lenses from 40 to 150 degrees with no flag, and scores the estimated camera.

    .venv/bin/python -m experiments.tracking.lenses [--seeds 11 12] [--lenses pinhole-40 fisheye-150]

Each row gives the errors of the focal length and of the field of view, the deviation that the run reports for
the former, and the ATE. The principal point is 1 % of the width off the middle.
"""

import argparse
import contextlib
import dataclasses
import io
import json
import math
import tempfile
from pathlib import Path

import numpy as np

from jvo.cli import run
from jvo.geometry.camera import Camera
from jvo.recordings.media.photos import write_image
from jvo.recordings.rendered.scene import Scene
from jvo.trajectory import fit_alignment, read_trajectory

WIDTH, HEIGHT = 320, 240
MODELS = {
    "pinhole": ("pinhole", ()),
    "pincushion": ("radtan", (0.15, 0.0, 0.0, 0.0)),
    "barrel": ("radtan", (-0.2, 0.05, 0.0, 0.0)),
    "fisheye": ("equidistant", (0.03, -0.01, 0.002, 0.0)),  # With a term that the estimate does not have.
}
LENSES = [
    "pinhole-40",
    "pincushion-55",
    "pinhole-70",
    "barrel-90",
    "pinhole-110",
    "fisheye-120",
    "fisheye-150",
]


def make_lens(name: str) -> tuple[Camera, float]:
    """The camera, and its field of view in degrees."""
    kind, fov_deg = name.split("-")
    model, distortion = MODELS[kind]
    cx, cy = 0.507 * WIDTH - 0.5, 0.491 * HEIGHT - 0.5
    unit = Camera(fx=1, fy=1, cx=0, cy=0, width=WIDTH, height=HEIGHT, model=model, distortion=distortion)
    focal = float(WIDTH / 2 / unit.project(np.array([math.tan(math.radians(float(fov_deg)) / 2), 0, 1]))[0])
    return dataclasses.replace(unit, fx=focal, fy=focal, cx=cx, cy=cy), float(fov_deg)


def score(name: str, seed: int, folder: Path) -> str:
    (camera, fov_deg), scene = make_lens(name), Scene(frames=150)
    for index, frame in enumerate(scene.record("mono", seed, camera)):
        write_image(folder / "in" / f"{index:04d}.png", frame["image"])
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert run(["track", str(folder / "in"), "--out", str(folder / "out")]) == 0
    found = json.loads((folder / "out/summary.json").read_text())["camera"]
    truth, poses = scene.truth(), read_trajectory(folder / "out/trajectory.txt").T_world_camera
    errors = (fit_alignment(truth, poses, "sim3").apply(poses) - truth)[:, :3, 3]
    return (
        f"{found['model']:12} focal length {found['fx'] / camera.fx - 1:+6.2%} "
        f"(deviation {found['focal_deviation'] or math.nan:.1%}), "
        f"field of view {found['fov_deg'] / fov_deg - 1:+6.2%}, "
        f"ATE {1e3 * np.sqrt((errors**2).sum(1).mean()):.1f} mm"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12])
    parser.add_argument("--lenses", nargs="+", default=LENSES, help=f"KIND-DEGREES, of {', '.join(MODELS)}")
    options = parser.parse_args()
    for name in options.lenses:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                print(f"{name:14} room {seed}: {score(name, seed, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
