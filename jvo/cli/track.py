"""`jvo track PATH --out DIR`: a recording's trajectory, with no training."""

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jvo.cli.recording_flags import add_recording_flags, open_from_flags

if TYPE_CHECKING:
    from jvo.recordings import Frame, Recording
    from jvo.tracking import Estimate, Tracker
    from jvo.tracking.run import Watcher

_SECONDS_BETWEEN_LINES = 5.0  # Of progress, when standard error is not a terminal.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, help="a video, a bag, a folder of images or a data set's sequence")
    add("--out", type=Path, required=True, metavar="DIR", help="for the trajectory, the map and the report")
    add(
        "--mode",
        type=str.lower,
        choices=("mono", "stereo", "rgbd"),
        help="default: all that the recording has",
    )
    add("--mask", type=Path, metavar="FILE", help="a picture that is black over what is fixed to the camera")
    live = parser.add_mutually_exclusive_group().add_argument
    live("--rerun", action="store_true", help="show the run live (needs the 'rerun' extra)")
    live("--rerun-file", type=Path, metavar="FILE", help="record that view into a .rrd file instead")
    add_recording_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    began = time.perf_counter()
    if "numpy" not in sys.modules:
        # The tracker's matrices are tiny, and idle OpenBLAS threads spin on the core that decodes.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    recording = open_from_flags(arguments.path, arguments)
    recording.require_camera()
    for note in recording.notes:
        print(f"note: {note}", file=sys.stderr)
    mask = recording.read_mask(arguments.mask) if arguments.mask else None

    import numpy as np

    from jvo.report.tracking import findings
    from jvo.tracking import results
    from jvo.tracking.run import choose_mode, track_recording

    mode = choose_mode(recording, arguments.mode)
    if mode == "rgbd" and (depth := recording.frame(0).depth) is not None and depth.any():
        print(
            f"note: the first frame's median depth is {np.median(depth[depth > 0]):.3f} m.", file=sys.stderr
        )
    with _watcher(recording, arguments) as watch:
        summary = track_recording(recording, mode, arguments.out, mask=mask, watch=watch, began=began)
    print(*findings(summary), sep="\n")
    print(f"The poses are in {arguments.out / results.TRAJECTORY}; see {arguments.out / results.REPORT}.")
    if summary["interrupted"]:
        raise KeyboardInterrupt


@contextlib.contextmanager
def _watcher(recording: "Recording", arguments: argparse.Namespace) -> "Iterator[Watcher]":
    """Shows progress on standard error, and feeds Rerun if that was asked for."""
    import rich.console
    import rich.progress

    from jvo.files import make_output_folder
    from jvo.tracking.viewer import Viewer

    with contextlib.ExitStack() as stack:
        viewer = None
        if file := arguments.rerun_file:
            make_output_folder(file.parent, [file.name])
        if arguments.rerun or file:
            viewer = stack.enter_context(contextlib.closing(Viewer(recording.require_camera(), file)))
        terminal = rich.console.Console(stderr=True)
        bar = rich.progress.Progress(console=terminal, transient=True, refresh_per_second=4)
        task = bar.add_task("compiling (the first time for a sensor and size)", total=len(recording))
        if terminal.is_terminal:
            stack.enter_context(bar)
        last_line = time.perf_counter()

        def watch(tracker: "Tracker", frame: "Frame", estimate: "Estimate") -> None:
            nonlocal last_line
            if viewer is not None:
                viewer.show(tracker, estimate, frame.image)
            state = f"{estimate.status.name.lower():8} {estimate.inliers:3} inliers"
            bar.update(task, completed=frame.index + 1, description=state)
            if not terminal.is_terminal and time.perf_counter() - last_line > _SECONDS_BETWEEN_LINES:
                print(f"frame {frame.index + 1} of {len(recording)}: {state}", file=sys.stderr)
                last_line = time.perf_counter()

        yield watch
