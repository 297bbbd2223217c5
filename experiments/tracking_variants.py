"""Tracks a real recording as it is, backwards, at every second frame and at half size, beside an OpenCV peer.

    .venv/bin/python -m experiments.tracking_variants RECORDING [--mode mono] [recording flags]

The recording needs ground truth. Both get the same decoded frames, so the ratio of their rates leaves
decoding out. The peer is the usual Lucas-Kanade and PnP recipe or, for one camera, OpenCV 5's own odometry.
"Inside" is the share of frame-to-frame errors within the covariance's 95 % bound, which the truth's own noise
lowers.
"""

import argparse
import itertools
import time
from pathlib import Path

import cv2
import numpy as np

from experiments.tracking_scenes import errors, poses_of, share_inside, squared_sigmas, track
from jvo.cli.recording_flags import add_recording_flags, open_from_flags
from jvo.recordings import Recording
from jvo.tracking import Status
from jvo.tracking.run import choose_mode


def follow(before: np.ndarray, after: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    there, _, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, None, maxLevel=4)
    back, _, _ = cv2.calcOpticalFlowPyrLK(after, before, there, None, maxLevel=4)
    return there, np.linalg.norm(back - pixels, axis=1) < 1


def run_peer(recording: Recording, frames: list[dict], mode: str) -> None:
    """Does the peer's work, for its time alone."""
    K = recording.camera.matrix
    if mode == "mono":
        odometry = cv2.slam.VisualOdometry.create(
            cv2.ORB_create(2000), cv2.BFMatcher(cv2.NORM_HAMMING, True), K
        )
        for frame in frames:
            odometry.processFrame(frame["image"])
        return
    for before, after in itertools.pairwise(frames):
        pixels = cv2.goodFeaturesToTrack(before["image"], 1000, 0.005, 8).reshape(-1, 2)
        there, good = follow(before["image"], after["image"], pixels)
        if mode == "stereo":
            right, seen = follow(before["image"], before["right"], pixels)
            depths = seen * K[0, 0] * recording.baseline / np.maximum((pixels - right)[:, 0], 1)
        else:
            depths = before["depth"][tuple(pixels.T[::-1].astype(int))]
        good &= depths > 0
        points = depths[:, None] * np.column_stack(
            [(pixels - K[:2, 2]) / np.diag(K)[:2], np.ones(len(pixels))]
        )
        if good.sum() > 8:
            cv2.solvePnPRansac(points[good], there[good], K, None, reprojectionError=2, iterationsCount=200)


def report(name: str, recording: Recording, mode: str, order: slice) -> None:
    frames = [
        {"image": frame.image[..., 0], "depth": frame.depth, "right": frame.right}
        for frame in recording.frames()
    ][order]
    truth, covered = (array[order] for array in recording.true_poses())
    track(frames[:1], mode, recording.camera, baseline=recording.baseline)  # Compiles.
    began = time.perf_counter()
    estimates = track(frames, mode, recording.camera, baseline=recording.baseline)
    halfway = time.perf_counter()
    try:
        run_peer(recording, frames, mode)
        ratio = (time.perf_counter() - halfway) / (halfway - began)
    except cv2.error:  # OpenCV 5.1's odometry fails an assertion on some clips.
        ratio = np.nan
    scored = list(itertools.compress(estimates, covered))
    position, angle = errors(truth[covered], scored, mode)
    print(
        f"{name:13} ATE {position:.4f} m  orientation {angle:.2f} deg  {ratio:.1f}x the peer",
        f" lost {sum(estimate.status == Status.LOST for estimate in estimates)}",
        f" inside {share_inside(squared_sigmas(truth[covered], scored, mode)):.0%}",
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
    recording = recording.decoding(grey=True, depth=mode == "rgbd", right=mode == "stereo")
    report("as it is", recording, mode, slice(None))
    report("backwards", recording, mode, slice(None, None, -1))
    report("every second", recording, mode, slice(None, None, 2))
    report("half size", recording.resized(*(side // 2 for side in recording.size)), mode, slice(None))


if __name__ == "__main__":
    main()
