"""Tracks the hard rendered scenes with each sensor, and prints the errors and how honest the covariance is.

    .venv/bin/python -m experiments.tracking.rendered [--seeds 11 12] [--modes mono stereo rgbd]

Each cell gives the worst over the seeds: position RMSE, orientation RMSE, and frames lost or never started.
"Inside" is the share of frame-to-frame errors within the covariance's 95 % bound, over all seeds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from jvo.geometry.camera import Camera
from jvo.recordings import open_recording
from jvo.recordings.rendered import make_room, write_recording
from jvo.tracking import Estimate, Status
from tests.tracking.scenes import SCENES, Scene, chi_squared, errors, share_inside, track

FISHEYE = Camera(
    fx=130,
    fy=130,
    cx=159.5,
    cy=119.5,
    width=320,
    height=240,
    model="equidistant",
    distortion=(0.02, -0.01, 0, 0),
)


def track_fisheye(scene: Scene, mode: str, seed: int) -> list[Estimate]:
    """Goes through files, because it is the recording that undistorts."""
    with tempfile.TemporaryDirectory() as folder:
        recording = open_recording(
            write_recording(Path(folder), make_room(seed), scene.truth(), FISHEYE, mode=mode)
        )
        frames = (
            {"image": frame.image, "depth": frame.depth, "right": frame.right} for frame in recording.frames()
        )
        return track(frames, mode, recording.camera)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[11, 12])
    parser.add_argument("--modes", nargs="+", default=["mono", "stereo", "rgbd"])
    options = parser.parse_args()
    pooled: dict[str, list[float]] = {mode: [] for mode in options.modes}
    for name, scene in {**SCENES, "fisheye": Scene(frames=50)}.items():
        cells, truth = [], scene.truth()
        for mode in options.modes:
            runs = [
                track_fisheye(scene, mode, seed)
                if name == "fisheye"
                else track(scene.record(mode, seed), mode)
                for seed in options.seeds
            ]
            position, angle = np.max([errors(truth, run, mode) for run in runs], axis=0)
            untracked = max(sum(estimate.status != Status.TRACKING for estimate in run) for run in runs)
            sigmas = np.concatenate([chi_squared(truth, run, mode) for run in runs])
            pooled[mode] += sigmas.tolist()
            inside = share_inside(sigmas)
            cells.append(f"{1e3 * position:6.1f} mm {angle:5.2f} deg {untracked:2} out {inside:4.0%} inside")
        print(f"{name:16}", " | ".join(cells), flush=True)
    print(
        "inside, over all:",
        *(f"{mode} {share_inside(np.array(sigmas)):.1%}" for mode, sigmas in pooled.items()),
    )


if __name__ == "__main__":
    main()
