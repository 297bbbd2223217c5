"""Tracks a robot's drives in held-out rooms, with and without a trained pair model as the motion prior.

    jvo --config configs/pairs/rooms.yaml task.depth=false out=runs/colour
    .venv/bin/python -m experiments.tracking.prior runs/colour [--rooms 4] [--steps 40]

The steps are 0.25 m and 30 degrees. Give a model that takes no depth, or its monocular rows would use
that sensor. Position errors are RMSE after rigid alignment, but with scale for a monocular run with no prior.
"Length" is the path's, over the true one. Each figure is the mean over the rooms.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from jvo.geometry.host import accumulate
from jvo.recordings import open_recording
from jvo.recordings.rendered import drive, make_room, write_recording
from jvo.tasks import load_run, motion_prior
from jvo.tracking import Estimate, Status
from tests.tracking.scenes import CAMERA, errors, poses_of, track

FAMILY = 9  # The first number of a room's seed. The pair task's rooms have 0 to 3.


def figures(truth: np.ndarray, estimates: list[Estimate], *, metric: bool) -> list[float]:
    found, true = (
        np.linalg.norm(np.diff(T[:, :3, 3], axis=0), axis=1).sum() for T in (poses_of(estimates), truth)
    )
    lost = sum(estimate.status == Status.LOST for estimate in estimates)
    return [*errors(truth, estimates, "rgbd" if metric else "mono"), found / true if metric else np.nan, lost]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--rooms", type=int, default=4)
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    predictor, rows = load_run(options.run), dict[str, list[list[float]]]()
    for number in range(options.rooms):
        room = make_room([FAMILY, number])
        truth, actions, _ = drive(room, [FAMILY, number, 1], options.steps)
        with tempfile.TemporaryDirectory() as folder:
            recording = open_recording(write_recording(folder, room, truth, CAMERA, actions=actions))
            motions, frames = list(motion_prior(predictor, recording).motions), list(recording.frames())
        alone = [Estimate(0, Status.TRACKING, T, np.eye(6), 0, False) for T in accumulate(np.array(motions))]
        rows.setdefault("the model alone", []).append(figures(truth, alone, metric=True))
        for mode in "mono", "rgbd":
            plain = [
                {"image": frame.image, "depth": frame.depth if mode == "rgbd" else None} for frame in frames
            ]
            guided = [
                {**frame, "T_previous_camera": T} for frame, T in zip(plain, [None, *motions], strict=True)
            ]
            rows.setdefault(mode, []).append(figures(truth, track(plain, mode), metric=mode == "rgbd"))
            estimates = track(guided, mode, adopt_scale=True)
            rows.setdefault(f"{mode} with the prior", []).append(figures(truth, estimates, metric=True))
    for name, row in rows.items():
        position, angle, length, lost = np.mean(row, axis=0)
        print(f"{name:20} {position:.3f} m  {angle:5.2f} deg  length {length:.3f}  lost frames {lost:.1f}")


if __name__ == "__main__":
    main()
