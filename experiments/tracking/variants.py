"""Tracks a real recording as it is, backwards, at every second frame and at half size.

    .venv/bin/python -m experiments.tracking.variants RECORDING [--mode mono] [recording flags]

The recording needs ground truth. "Inside" is the share of frame-to-frame errors within the covariance's 95 %
bound, which the truth's own noise lowers.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from jvo.cli.recording_flags import add_recording_flags, open_from_flags
from jvo.recordings import Recording
from jvo.tracking import Status
from jvo.tracking.runtime.inputs import as_needed, choose_mode
from tests.tracking.scenes import chi_squared, errors, poses_of, share_inside, track


def report(name: str, recording: Recording, mode: str, order: slice) -> None:
    frames = [
        {"image": frame.image[..., 0], "depth": frame.depth, "right": frame.right}
        for frame in recording.frames()
    ][order]
    truth, covered = (array[order] for array in recording.true_poses())
    estimates = track(frames, mode, recording.camera, baseline=recording.baseline)
    scored = list(itertools.compress(estimates, covered))
    position, angle = errors(truth[covered], scored, mode)
    print(
        f"{name:13} ATE {position:.4f} m  orientation {angle:.2f} deg",
        f" lost {sum(estimate.status == Status.LOST for estimate in estimates)}",
        f" inside {share_inside(chi_squared(truth[covered], scored, mode)):.0%}",
        f" farthest {np.linalg.norm(poses_of(estimates)[:, :3, 3], axis=1).max():.4f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--mode")
    add_recording_flags(parser)
    options = parser.parse_args()
    recording = open_from_flags(options.path, options)
    mode = choose_mode(recording, options.mode)
    recording = as_needed(recording, mode)
    report("as it is", recording, mode, slice(None))
    report("backwards", recording, mode, slice(None, None, -1))
    report("every second", recording, mode, slice(None, None, 2))
    report("half size", recording.resized(*(side // 2 for side in recording.size)), mode, slice(None))


if __name__ == "__main__":
    main()
