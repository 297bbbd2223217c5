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


class Ratios(NamedTuple):
    """Of the errors, with the weights over without."""

    mode: str
    position: float
    orientation: float
    tracked: bool  # Most frames, in both runs. Otherwise the ratios are chance.


def compare(
    name: str,
    mode: str,
    frames: list[dict],
    truth: np.ndarray,
    covered: np.ndarray,
    weights: dict,
    camera: Camera = CAMERA,
    baseline: float | None = BASELINE,
) -> Ratios:
    """Tracks twice, and prints a row."""
    cells, scores = [], []
    for own in (None, weights):
        estimates = []
        tracker = Tracker(camera, mode, baseline=baseline, on_settled=estimates.append, weights=own)
        began, began_cpu = time.perf_counter(), time.process_time()
        for frame in frames:
            tracker.track(**frame)
        tracker.finish()
        rate, cpu_rate = (
            len(frames) / x for x in (time.perf_counter() - began, time.process_time() - began_cpu)
        )
        position, angle = errors(truth[covered], list(itertools.compress(estimates, covered)), mode)
        out = sum(estimate.status != Status.TRACKING for estimate in estimates)
        cells.append(
            f"{1e3 * position:7.2f} mm {angle:5.2f} deg {out:2} out {rate:4.0f}/s {cpu_rate:4.0f}/CPU s"
        )
        scores.append((position, angle, out))
    plain, weighted = np.array(scores)
    ratios = Ratios(mode, *weighted[:2] / plain[:2], tracked=max(plain[2], weighted[2]) < len(frames) / 2)
    print(
        f"{name:31}{mode:7}", *cells, f"{ratios.position:.2f} {ratios.orientation:.2f}", sep=" | ", flush=True
    )
    return ratios


def real(data: Path, weights: dict) -> Iterator[Ratios]:
    for name, mode in CLIPS:
        recording = open_recording(data / name).decoding(
            grey=True, depth=mode == "rgbd", right=mode == "stereo"
        )
        frames = [{"image": x.image, "depth": x.depth, "right": x.right} for x in recording.frames()]
        yield compare(
            name, mode, frames, *recording.true_poses(), weights, recording.camera, recording.baseline
        )


def rendered(seeds: list[int], weights: dict) -> Iterator[Ratios]:
    for seed, (name, scene) in itertools.product(seeds, SCENES.items()):
        rgbd, stereo = (list(scene.record(mode, seed)) for mode in ("rgbd", "stereo"))
        sensors = {"mono": [{"image": frame["image"]} for frame in rgbd], "stereo": stereo, "rgbd": rgbd}
        truth, covered = scene.truth(), np.ones(scene.frames, bool)
        for mode, frames in sensors.items():
            yield compare(f"{name}, {seed}", mode, frames, truth, covered, weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--weights", default="shipped", metavar="RUN")
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds the real clips")
    parser.add_argument("--seeds", type=int, nargs="*", default=[11], help="of the rendered rooms")
    options = parser.parse_args()
    weights = load_weights(options.weights)
    print("Without the weights | with them | the ratios of the position and orientation errors")
    if options.data:
        worst = np.max([(row.position, row.orientation) for row in real(options.data, weights)], 0).round(3)
        print(f"the worst ratios on a real clip: {worst}; the default needs {MOST_HARM} at most")
    if rows := list(rendered(options.seeds, weights)):
        tracked = [row for row in rows if row.tracked]
        by_mode = {mode: [row for row in tracked if row.mode == mode] for mode in ("mono", "stereo", "rgbd")}
        for name, chosen in {"all": rows, "tracked": tracked, **by_mode}.items():
            means = gmean([(row.position, row.orientation) for row in chosen]).round(3)
            print(f"{name}: geometric means {means} of {len(chosen)} runs; the default needs under 1")


if __name__ == "__main__":
    main()
