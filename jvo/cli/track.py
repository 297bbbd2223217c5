"""`jvo track PATH --out DIR`: a recording's trajectory, with no training."""

import argparse
import contextlib
import gc
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvo.cli.outputs import check_apart
from jvo.cli.recording_flags import add_recording_flags, open_from_flags, recording_options
from jvo.support.files import make_output_folder
from jvo.support.signals import end_as

if TYPE_CHECKING:
    from jvo.recordings import Frame, Recording
    from jvo.report.growing_path import Viewer
    from jvo.slam.run import Prior, Watcher
    from jvo.tracking import Estimate, Tracker

_SECONDS_BETWEEN_LINES = 5.0  # Of progress, when standard error is not a terminal.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, help="a video, a bag, a folder of images or a data set's sequence")
    add("overrides", nargs="*", metavar="key=value", help="config keys, as in window.keyframes=12")
    add("--config", type=Path, metavar="FILE", help="settings, such as a result's config.yaml")
    add("--out", type=Path, required=True, metavar="DIR", help="for the trajectory, the map and the report")
    add(
        "--mode",
        type=str.lower,
        choices=("mono", "stereo", "rgbd"),
        help="default: all that the recording has",
    )
    add("--mask", type=Path, metavar="FILE", help="a picture that is black over what is fixed to the camera")
    add("--refine-calib", action="store_true", help="take the calibration for a first guess, and estimate it")
    add("--prior", type=Path, metavar="RUN", help="a trained pair or sequence run that guesses each motion")
    add("--weights", metavar="RUN", help="a run of the matches task, or 'shipped', to weigh each match")
    mapping = parser.add_mutually_exclusive_group().add_argument
    mapping(
        "--map", type=Path, metavar="RESULT", help="an earlier --out, whose map gives the frame and the scale"
    )
    mapping("--no-loops", action="store_true", help="keep to odometry: close no loops, and save no map")
    add("--show", action="store_true", help="draw the path, the tracks and the map live (the rerun extra)")
    add_recording_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    began = time.perf_counter()
    if "numpy" not in sys.modules:
        _spare_threads(keep_for_network=arguments.prior is not None)
        gc.set_threshold(
            50_000
        )  # With Python's default, the imports are searched for garbage again and again.
    recording = open_from_flags(arguments.path, arguments)
    check_apart(arguments.out, [arguments.path, recording.path])
    for note in recording.notes:
        _note(note)
    if arguments.mask:
        recording.read_mask(arguments.mask)  # So that a fault in it is reported before anything is compiled.

    import numpy as np

    from jvo.config.schema import build
    from jvo.config.settings import override, read_settings
    from jvo.recordings.checks import check_rig
    from jvo.report.tracking import findings
    from jvo.slam import SlamConfig, results
    from jvo.slam.calibration import calibrate, is_estimated
    from jvo.slam.run import map_refines_camera, open_earlier, track_recording
    from jvo.tasks import matches
    from jvo.tracking.runtime.inputs import choose_mode

    settings = override(read_settings(*filter(None, [arguments.config])), arguments.overrides)
    config = build(SlamConfig, settings.values, origins=settings.origins)
    mode = choose_mode(recording, arguments.mode)
    estimates_camera = is_estimated(recording, mode, refine=arguments.refine_calib)
    recording, rig = check_rig(recording, mode)
    for note in rig.notes:
        _note(note)
    if mode == "rgbd" and (depth := recording.frame(0).depth) is not None and depth.any():
        _note(f"the first frame's median depth is {np.median(depth[depth > 0]):.3f} m.")
    earlier = arguments.map and open_earlier(arguments.map)
    make_output_folder(arguments.out, results.FILES)  # Before any model is loaded.
    weights = None if arguments.weights is None else matches.load_weights(arguments.weights)
    if estimates_camera:
        _note("estimating the camera, after compiling if this sensor and size are new.")
    provisional = map_refines_camera(recording, mode, loops=not arguments.no_loops, earlier=bool(earlier))
    calibration = calibrate(
        recording,
        mode,
        config=config,
        mask=arguments.mask,
        refine=arguments.refine_calib,
        provisional=provisional,
    )
    recording = calibration.recording
    with _watcher(recording, arguments) as (watch, viewer), _prior(recording, arguments.prior) as prior:
        summary, overview, signals = track_recording(
            calibration,
            mode,
            arguments.out,
            config=config,
            mask=arguments.mask,
            loops=not arguments.no_loops,
            earlier=earlier,
            prior=prior,
            weights=weights,
            origin=_origin(arguments) | {"rig": rig.as_json()},
            watch=watch,
            began=began,
        )
        if viewer and overview:
            viewer.draw_map(*overview)
    print(*findings(summary), sep="\n")
    print(f"The poses are in {arguments.out / results.TRAJECTORY}; see {arguments.out / results.REPORT}.")
    if signals:
        end_as(signals[0])


def _spare_threads(*, keep_for_network: bool) -> None:
    """The tracker's kernels are too short to share out, and idle workers spin on the core that decodes."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not keep_for_network:
        os.environ.setdefault("PJRT_NPROC", "1")
    if (os.cpu_count() or 1) <= 2:  # With more, undistorting large frames has cores to spread over.
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")


def _note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)


def _origin(arguments: argparse.Namespace) -> dict[str, Any]:
    """What it takes to open the same frames again, and what else shaped the poses."""
    calib = arguments.calib and [str(path.absolute()) for path in arguments.calib]
    weights = arguments.weights
    return {
        "recording_options": {**recording_options(arguments), "calib": calib},
        "refine_calib": arguments.refine_calib,
        "selection": [arguments.start, arguments.stop, arguments.stride],
        "map": arguments.map and str(arguments.map.absolute()),
        "mask": arguments.mask and str(arguments.mask.absolute()),
        "prior": arguments.prior and str(arguments.prior.absolute()),
        "weights": weights if weights in (None, "shipped") else str(Path(weights).absolute()),
    }


@contextlib.contextmanager
def _prior(recording: "Recording", run: Path | None) -> "Iterator[Prior | None]":
    if run is None:
        yield None
        return
    from jvo.slam.run import Prior
    from jvo.tasks import load_run, motion_prior

    motions, metric = motion_prior(load_run(run), recording)
    with contextlib.closing(motions):
        yield Prior(motions, metric)


@contextlib.contextmanager
def _watcher(
    recording: "Recording", arguments: argparse.Namespace
) -> "Iterator[tuple[Watcher, Viewer | None]]":
    """Shows progress on standard error, and feeds Rerun if that was asked for."""
    import rich.console
    import rich.progress

    from jvo.report.growing_path import DRAWING, GrowingPath, Viewer
    from jvo.trajectory import Trajectory

    with contextlib.ExitStack() as stack:
        viewer, path = None, GrowingPath()
        if arguments.show:
            viewer = stack.enter_context(Viewer(arguments.out / DRAWING, _note))
            make_output_folder(arguments.out, [DRAWING])
        terminal = rich.console.Console(stderr=True)
        bar = rich.progress.Progress(console=terminal, transient=True, refresh_per_second=4)
        task = bar.add_task("compiling (the first time for a sensor and size)", total=len(recording))
        if terminal.is_terminal:
            stack.enter_context(bar)
        last_line = time.perf_counter()

        def watch(tracker: "Tracker", frame: "Frame", estimate: "Estimate") -> None:
            nonlocal last_line
            if viewer is not None:
                pose, status = estimate.T_world_camera, estimate.status.name.lower()
                path.extend(Trajectory(pose[None]))
                viewer.draw(path)
                viewer.draw_view(recording.require_camera(), pose, frame.image, tracker.matches(), status)
                if estimate.is_keyframe:
                    viewer.draw_landmarks(tracker.landmarks())
            state = f"{estimate.status.name.lower():8} {estimate.inliers:3} inliers"
            bar.update(task, completed=frame.index + 1, description=state)
            if not terminal.is_terminal and time.perf_counter() - last_line > _SECONDS_BETWEEN_LINES:
                print(f"frame {frame.index + 1} of {len(recording)}: {state}", file=sys.stderr)
                last_line = time.perf_counter()

        yield watch, viewer
