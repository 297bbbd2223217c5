"""`jvo track` against OpenCV on real clips, and many recordings under `vmap` against one after another.

Both sides read and decode the files. jvo's rate is the one in the command's summary.json, so neither side is
charged for its imports. Without `--data`, or with `--small`, a rendered recording stands in for each clip.
"""

import functools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmark import tracking_baselines as baselines
from experiments.benchmark.harness import Contender, Options, Row, Timing, Work
from experiments.benchmark.tracking_clips import Clip, stored_files
from jvo.recordings import Recording
from jvo.trajectory import fit_alignment, read_trajectory

_TUM, _KITCHEN = "tum/rgbd_dataset_freiburg1_rpy", "7scenes/redkitchen/seq-01"
_BASELINES = {
    "mono": {"OpenCV's ORB odometry": baselines.orb_odometry},
    "stereo": {"OpenCV's flow and PnP": baselines.flow_and_pnp},
    "rgbd": {
        "OpenCV's flow and PnP": baselines.flow_and_pnp,
        "OpenCV's dense odometry": baselines.dense_odometry,
    },
}
_MANY = [Clip("rgbd", size=(320, 240), frames=30, room=room) for room in range(8)]


def command(clip: Clip, options: Options) -> Work:
    # The fork server's children do not count towards this process's peak, which should be that of tracking.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as apart:
        first_start = apart.submit(_first_run, clip, options).result()
    recording = clip.open(options)

    def call() -> Timing:
        summary, poses = _track(clip, options)
        note = f"{_score(clip, options, recording, poses)}, start-up {summary['startup_seconds']:.1f} s"
        return Timing(len(recording) / summary["frames_per_second"], first_start, note)

    return Work(call, len(recording))


def opencv(baseline: Callable[[baselines.Files], baselines.Poses], clip: Clip, options: Options) -> Work:
    recording = clip.open(options)
    files = stored_files(recording, clip.mode)

    def call() -> Timing:
        start = time.perf_counter()
        poses = baseline(files)
        return Timing(time.perf_counter() - start, note=_score(clip, options, recording, poses))

    return Work(call, len(recording))


def at_once(options: Options) -> Work:
    from jvo.tracking import track_many

    recordings = [clip.open(options) for clip in _many(options)]
    return Work(lambda: track_many(recordings), sum(map(len, recordings)))


def one_after_another(options: Options) -> Work:
    from jvo.tracking import Tracker

    recordings = [clip.open(options).decoding(grey=True) for clip in _many(options)]

    def call() -> None:
        for recording in recordings:
            tracker = Tracker(recording.camera, "rgbd", on_settled=[].append)
            list(tracker.follow(recording.frames()))
            tracker.finish()

    return Work(call, sum(map(len, recordings)))


def _many(options: Options) -> list[Clip]:
    return _MANY[:2] if options.small else _MANY


def _write_many(options: Options) -> None:
    for clip in _many(options):
        clip.write(options)


def _first_run(clip: Clip, options: Options) -> float:
    """Writes the recording and compiles for it. Returns the seconds of that first start-up."""
    os.environ["JAX_PLATFORMS"], platforms = "cpu", os.environ.get("JAX_PLATFORMS", "")
    clip.write(options)  # On the CPU, because a TPU serves one process at a time.
    os.environ["JAX_PLATFORMS"] = platforms
    return _track(clip, options, "--stop", "2")[0]["startup_seconds"]


def _track(clip: Clip, options: Options, *flags: str) -> tuple[dict[str, Any], baselines.Poses]:
    """Unless `JVO_CACHE` is set, or sizes are small, a row starts with nothing compiled."""
    cache = {} if options.small else {"JVO_CACHE": str(options.scratch / "cache")}
    with tempfile.TemporaryDirectory(dir=options.scratch) as out:
        arguments = [str(clip.folder(options)), "--mode", clip.mode, "--out", out, *flags]
        done = subprocess.run(
            [sys.executable, "-m", "jvo.main", "track", *arguments, "--no-loops"],
            env={**cache, **os.environ},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        poses = read_trajectory(Path(out, "trajectory.txt")).T_world_camera
        return json.loads(Path(out, "summary.json").read_text()), dict(enumerate(poses))


def _score(clip: Clip, options: Options, recording: Recording, poses: baselines.Poses) -> str:
    """Position RMSE after alignment, over the frames that have both a pose and the truth."""
    truth, covered = recording.true_poses()
    frames = [frame for frame in poses if covered[frame]]
    truth, found = truth[frames], np.array([poses[frame] for frame in frames])
    if len(frames) < 3 or not np.ptp(found[:, :3, 3], axis=0).any():
        return "no path"
    aligned = fit_alignment(truth, found, "sim3" if clip.mode == "mono" else "se3").apply(found)
    error = np.sqrt(((aligned - truth)[:, :3, 3] ** 2).sum(1).mean())
    partial = f" on {len(poses)} of {len(recording)} frames" if len(poses) < len(recording) else ""
    return f"ATE {error:.3f} m{partial}{'' if clip.is_real(options) else ' (rendered)'}"


def _row(title: str, clip: Clip, target: float | None = 2.0) -> Row:
    rivals = {
        name: functools.partial(opencv, baseline, clip) for name, baseline in _BASELINES[clip.mode].items()
    }
    return Row(
        f"`jvo track`, {title}", "frames", target, functools.partial(command, clip), rivals, clip.write
    )


ROWS = {
    "track-kitti-mono": _row("one camera, KITTI 00", Clip("mono", "kitti/sequences/00")),
    "track-kitchen-mono": _row("one camera, 7-Scenes kitchen", Clip("mono", _KITCHEN)),
    "track-kitti-stereo": _row("stereo, KITTI 06", Clip("stereo", "kitti/sequences/06")),
    "track-tum-rgbd": _row("RGB-D, TUM fr1/rpy", Clip("rgbd", _TUM)),
    "track-kitchen-rgbd": _row("RGB-D, 7-Scenes kitchen", Clip("rgbd", _KITCHEN)),
    "track-tum-half": _row("RGB-D, TUM fr1/rpy at half size", Clip("rgbd", _TUM, halved=True), None),
    "track-many": Row(
        f"`track_many`, {len(_MANY)} rendered RGB-D recordings, 320x240",
        "frames",
        None,
        at_once,
        {"One after another": one_after_another},
        _write_many,
    ),
}


def _rendered(size: tuple[int, int], frames: int) -> Contender:
    return functools.partial(command, Clip("rgbd", size=size, frames=frames))


SCALING: dict[str, tuple[Contender, Contender]] = {
    "`jvo track`, RGB-D, 150 and 1,500 frames": (_rendered((640, 480), 150), _rendered((640, 480), 1500)),
    "`jvo track`, RGB-D, 640x480 and 2024x1518": (_rendered((640, 480), 30), _rendered((2024, 1518), 30)),
}
