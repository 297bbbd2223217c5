"""The tracker with and without learned match weights, on real clips and held-out rendered scenes.

    .venv/bin/python -m experiments.tracking.learned_matches [--weights RUN] [--data DIR] [--seeds 11 ...]

Both get the same decoded frames, one after the other, so the rates leave out decoding and rendering. The last
lines apply the rule by which the weights may become the default.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from jvo.geometry.camera import Camera
from jvo.recordings import open_recording
from jvo.tasks.matches import load_weights
from jvo.tracking import Status, Tracker
from tests.tracking.scenes import BASELINE, CAMERA, SCENES, errors

CLIPS = (
    ("kitti/sequences/00", "mono"),
    ("7scenes/redkitchen", "mono"),
    ("kitti/sequences/06", "stereo"),
    ("euroc/V1_01_easy", "stereo"),
    ("tum/rgbd_dataset_freiburg1_rpy", "rgbd"),
    ("7scenes/redkitchen", "rgbd"),
)
MOST_HARM = 1.1  # On any real clip.


class Clip(NamedTuple):
    name: str
    mode: str
    frames: list[dict]
    truth: np.ndarray
    covered: np.ndarray  # By the ground truth.
    camera: Camera = CAMERA
    baseline: float | None = BASELINE


class Score(NamedTuple):
    position: float
    orientation_deg: float
    untracked: int
    cpu_rate: float

    def __str__(self) -> str:
        accuracy = f"{1e3 * self.position:7.2f} mm {self.orientation_deg:6.3f} deg"
        return f"{accuracy} {self.untracked:2} out {self.cpu_rate:4.0f}/CPU s"


class Ratios(NamedTuple):
    """Of the errors, with the weights over without."""

    mode: str
    position: float
    orientation: float
    tracked: bool  # Most frames, in both runs. Otherwise the ratios are chance.


def score(clip: Clip, weights: dict | None) -> Score:
    estimates = []
    tracker = Tracker(
        clip.camera, clip.mode, baseline=clip.baseline, on_settled=estimates.append, weights=weights
    )
    began = time.process_time()
    for frame in clip.frames:
        tracker.track(**frame)
    tracker.finish()
    cpu_rate = len(clip.frames) / (time.process_time() - began)
    position, angle = errors(
        clip.truth[clip.covered], list(itertools.compress(estimates, clip.covered)), clip.mode
    )
    return Score(position, angle, sum(estimate.status != Status.TRACKING for estimate in estimates), cpu_rate)


def compare(clip: Clip, neutral: dict | None, weights: dict) -> Ratios:
    """Tracks twice, and prints a row."""
    plain, weighted = score(clip, neutral), score(clip, weights)
    position, orientation = np.divide(weighted[:2], plain[:2])
    print(f"{clip.name:31}{clip.mode:7}| {plain} | {weighted} | {position:.2f} {orientation:.2f}", flush=True)
    tracked = max(plain.untracked, weighted.untracked) < len(clip.frames) / 2
    return Ratios(clip.mode, position, orientation, tracked)


def real(data: Path) -> Iterator[Clip]:
    for name, mode in CLIPS:
        recording = open_recording(data / name).decoding(
            grey=True, depth=mode == "rgbd", right=mode == "stereo"
        )
        frames = [{"image": x.image, "depth": x.depth, "right": x.right} for x in recording.frames()]
        yield Clip(name, mode, frames, *recording.true_poses(), recording.camera, recording.baseline)


def rendered(seeds: list[int]) -> Iterator[Clip]:
    for seed, (name, scene) in itertools.product(seeds, SCENES.items()):
        rgbd, stereo = (list(scene.record(mode, seed)) for mode in ("rgbd", "stereo"))
        sensors = {"mono": [{"image": frame["image"]} for frame in rgbd], "stereo": stereo, "rgbd": rgbd}
        for mode, frames in sensors.items():
            yield Clip(f"{name}, {seed}", mode, frames, scene.truth(), np.ones(scene.frames, bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--weights", default="shipped", metavar="RUN")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds the real clips")
    parser.add_argument("--seeds", type=int, nargs="*", default=[11], help="of the rendered rooms")
    parser.add_argument(
        "--zeros",
        action="store_true",
        help="compare with weights of zero, which change no match: half the compiling, but no plain rate",
    )
    options = parser.parse_args()
    weights = load_weights(options.weights)
    neutral = {name: 0 * array for name, array in weights.items()} if options.zeros else None
    print("Without the weights | with them | the ratios of the position and orientation errors")
    if options.data:
        rows = [compare(clip, neutral, weights) for clip in real(options.data)]
        worst = np.max([(row.position, row.orientation) for row in rows], 0).round(3)
        print(f"the worst ratios on a real clip: {worst}; the default needs {MOST_HARM} at most")
    if rows := [compare(clip, neutral, weights) for clip in rendered(options.seeds)]:
        tracked = [row for row in rows if row.tracked]
        by_mode = {mode: [row for row in tracked if row.mode == mode] for mode in ("mono", "stereo", "rgbd")}
        for name, chosen in {"all": rows, "tracked": tracked, **by_mode}.items():
            means = gmean([(row.position, row.orientation) for row in chosen]).round(3)
            print(f"{name}: geometric means {means} of {len(chosen)} runs; the default needs under 1")


if __name__ == "__main__":
    main()
