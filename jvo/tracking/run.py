"""Tracks a whole recording into a folder. This is the shell round the tracker: clocks, signals and files."""

import contextlib
import json
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from jvo.errors import UserError
from jvo.files import make_output_folder, write_atomically
from jvo.recordings import Frame, Recording
from jvo.tracking import results
from jvo.tracking.estimate import Estimate, Status
from jvo.tracking.sensors import Mode
from jvo.tracking.tracker import Tracker

Watcher = Callable[[Tracker, Frame, Estimate], None]

_SNAPSHOTS = 6


def choose_mode(recording: Recording, wanted: Mode | None) -> Mode:
    """The mode that was asked for if the recording can serve it, or else the best that it can."""
    mode = wanted or ("rgbd" if recording.has_depth else "stereo" if recording.has_right else "mono")
    if mode == "rgbd" and not recording.has_depth:
        raise UserError(
            f"{recording.path}: has no depth images. Put them in depth/ beside images/, "
            "or choose another --mode."
        )
    if mode == "stereo" and not recording.has_right:
        raise UserError(
            f"{recording.path}: has no right images. Put them in right/ beside images/, "
            "or choose another --mode."
        )
    if mode == "stereo" and recording.baseline is None:
        raise UserError(
            f"{recording.path}: stereo needs the distance between the two cameras. "
            "Give it in metres with --baseline."
        )
    return mode


def track_recording(
    recording: Recording,
    mode: Mode,
    folder: Path,
    *,
    mask: Bool[np.ndarray, "height width"] | None,
    watch: Watcher,
    began: float,
) -> dict[str, Any]:
    """Writes `results.FILES`, and returns the summary. `began` is `perf_counter` at the command's start.

    An interrupt ends the run early but in order. After an error, the poses so far are on disk.
    """
    recording = recording.decoding(grey=True, depth=mode == "rgbd", right=mode == "stereo")
    camera = recording.require_camera()
    make_output_folder(folder, results.FILES)
    shown = set(np.linspace(0, len(recording) - 1, _SNAPSHOTS + 1).round().astype(int)[1:].tolist())
    snapshots = []
    with results.Results(folder, recording.stamps, metric=mode != "mono") as written:
        tracker = Tracker(
            camera,
            mode,
            baseline=recording.baseline,
            mask=mask,
            on_settled=written.add_frame,
            on_landmarks=written.add_landmarks,
        )
        ready = time.perf_counter()
        with _deferred_signals() as interrupted, contextlib.closing(recording.frames()) as frames:
            try:
                for frame in frames:
                    estimate = tracker.track(frame.image, depth=frame.depth, right=frame.right)
                    watch(tracker, frame, estimate)
                    if frame.index in shown:
                        snapshots.append((frame.index, frame.image[..., 0], tracker.matches()))
                    if interrupted.is_set():
                        break
            finally:
                tracker.finish()
        seconds = time.perf_counter() - ready
        written.add_landmarks(np.zeros((0, 3)))  # Even an empty map gets its file.

    statuses = written.statuses[: written.count]
    summary = {
        "format_version": results.FORMAT_VERSION,
        "recording": str(recording.path.absolute()),
        "mode": mode,
        "metric_scale": mode != "mono",
        "frames": written.count,
        "lost_frames": int((statuses == Status.LOST).sum()),
        "starting_frames": int((statuses == Status.STARTING).sum()),
        "gaps": written.gaps(),
        "keyframes": written.keyframes,
        "landmarks": written.landmarks,
        "interrupted": written.count < len(recording),
        "startup_seconds": ready - began,
        "frames_per_second": written.count / seconds,
    }
    write_atomically(folder / results.SUMMARY, json.dumps(summary, indent=2) + "\n")
    _write_report(folder, recording, summary, written, snapshots)
    return summary


def _write_report(
    folder: Path,
    recording: Recording,
    summary: dict[str, Any],
    written: results.Results,
    snapshots: list[Any],
) -> None:
    from jvo.report.tracking import Series, tracking_page  # Matplotlib takes long to import.

    count = written.count
    series = Series(
        written.inliers[:count], written.deviations[:count], written.statuses[:count] == Status.TRACKING
    )
    write_atomically(
        folder / results.REPORT,
        tracking_page(summary, written.trajectory(), recording.truth, series, snapshots),
    )


@contextlib.contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turns the first Ctrl-C, or request to terminate, into a flag. A second one acts as usual."""
    received = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        received.set()
        restore()

    for number in numbers:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
