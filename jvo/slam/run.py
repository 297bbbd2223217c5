"""Tracks a whole recording into a folder. This is the shell round the tracker: clocks, signals and files."""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from jaxtyping import Bool, Float

from jvo.config.schema import to_plain
from jvo.errors import UserError
from jvo.geometry.host import make_pose
from jvo.mapping.colours import paint
from jvo.mapping.map import Map
from jvo.mapping.storage import load_map
from jvo.recordings import Frame, Recording
from jvo.recordings.checksum import Checksum
from jvo.report.tracking import Overview, Series, Snapshot, tracking_page
from jvo.slam import results
from jvo.slam.config import SlamConfig
from jvo.support.files import make_output_folder, write_atomically
from jvo.support.signals import caught_signals
from jvo.tracking.frontend.learned import Weights
from jvo.tracking.records import Estimate, Status
from jvo.tracking.runtime.inputs import as_needed
from jvo.tracking.runtime.scale import LEAST_AGREEMENT
from jvo.tracking.runtime.tracker import Tracker
from jvo.tracking.sensors.rig import Mode
from jvo.trajectory.files.result_folder import read_summary

Watcher = Callable[[Tracker, Frame, Estimate], None]

_SNAPSHOTS = 6
_MOST_UNGUIDED = 64  # More frames than a prior reads ahead.


class Prior(NamedTuple):
    """Guesses of a recording's motions, as from a network."""

    motions: Iterator[Float[np.ndarray, "4 4"]]  # `T_previous_camera` of every frame but the first.
    metric: bool


class Earlier(NamedTuple):
    """The result of an earlier run, whose map this one is tracked in."""

    map: Map
    metric: bool


class Outcome(NamedTuple):
    summary: dict[str, Any]
    overview: Overview | None
    signals: list[int]  # Those that came meanwhile.


def open_earlier(folder: Path) -> Earlier:
    if not folder.is_dir():
        raise UserError(f"{folder}: is not a folder. Give --map the --out folder of an earlier `jvo track`.")
    map_ = load_map(folder)
    if (summary := read_summary(folder / results.SUMMARY)) is None:
        return Earlier(map_, bool(map_.keyframes.metric[:1].any()))
    return Earlier(map_, summary["metric_scale"])  # It also knows of metres that came from a prior.


def track_recording(
    recording: Recording,
    mode: Mode,
    folder: Path,
    *,
    config: SlamConfig,
    mask: Bool[np.ndarray, "height width"] | None,
    loops: bool = True,
    earlier: Earlier | None = None,
    prior: Prior | None = None,
    weights: Weights | None = None,
    origin: Mapping[str, Any] | None = None,
    watch: Watcher,
    began: float,
) -> Outcome:
    """Writes `results.FILES`. Without `loops` it keeps to odometry, and saves no map.

    `began` is `perf_counter` at the command's start. `origin` joins the summary, to say how the recording
    was opened. A signal ends the run early but in order. So does a bad frame, whose error is then raised.
    """
    in_colour, recording = recording.decoding(depth=False, right=False), as_needed(recording, mode)
    camera = recording.require_camera()
    make_output_folder(folder, results.FILES)
    shown = set(np.linspace(0, len(recording) - 1, _SNAPSHOTS + 1).round().astype(int)[1:].tolist())
    snapshots, failure, map_, checksum = [], None, None, Checksum.start(recording)
    adopt_scale, guesses = prior is not None and prior.metric, _guesses(prior, mode, recording)
    metric = mode != "mono" or adopt_scale
    with contextlib.ExitStack() as stack:
        written = stack.enter_context(
            results.Results(folder, recording.numbers, recording.stamps, metric=metric)
        )
        options: dict[str, Any] = {"baseline": recording.baseline, "mask": mask, "weights": weights}
        options |= {
            "adopt_scale": adopt_scale,
            "on_settled": written.add_frame,
            "on_landmarks": written.add_landmarks,
        }
        frames = stack.enter_context(contextlib.closing(recording.frames()))
        if loops:
            from jvo.slam.system import Slam  # Odometry alone starts without SciPy's sparse matrices.

            slam = stack.enter_context(
                Slam(camera, mode, earlier=earlier and earlier.map, config=config, **options)
            )
            tracker, steps = slam.tracker, ((x, both.odometry) for x, both in slam.follow(frames, guesses))
        else:
            tracker = Tracker(camera, mode, config=config.for_tracker(), **options)
            steps = (step for step in tracker.follow(frames, guesses))
        ready, received = time.perf_counter(), stack.enter_context(caught_signals())
        try:
            for frame, estimate in steps:
                checksum = checksum.adding(frame)
                watch(tracker, frame, estimate)
                if frame.index in shown:
                    number, grey = recording.numbers[frame.index], frame.image[..., 0]
                    snapshots.append(Snapshot(number, grey, tracker.matches(), tracker.fixed_pixels()))
                if received:
                    break
        except UserError as error:
            failure = error
        finally:
            tracker.finish()
            frames.close()
        if failure and not written.count:
            raise failure
        written.add_landmarks(np.zeros((0, 3)))  # Even an empty map gets its file.
        written.close()
        agreement, located, overview = tracker.guess_agreement(), None, None
        metric &= mode != "mono" or agreement is None or agreement >= LEAST_AGREEMENT
        if loops:
            map_ = slam.finish()
            if earlier is not None:
                located = bool(
                    (map_.keyframes.parts[map_.frames.keyframes] < len(earlier.map.keyframes.parts)).any()
                )
                metric = earlier.metric if located else metric
            written.correct(map_, metric=metric)
        seconds = time.perf_counter() - ready
        if map_ is not None:
            if in_colour.channels > 1 and not received:
                with contextlib.suppress(UserError):  # Colours are not worth the loss of a map.
                    paint(map_, lambda index: in_colour.frame(index).image)
            overview = _overview(map_, alone=located is False)
            written.write_map(map_, overview.points, overview.colours)

    statuses = written.statuses[: written.count]
    summary = {
        "format_version": results.FORMAT_VERSION,
        "recording": str(recording.path.absolute()),
        **(origin or {}),
        "checksum": to_plain(checksum),
        "mode": mode,
        "metric_scale": metric,
        "prior_agreement": agreement,
        "located": located,
        "frames": written.count,
        "lost_frames": int((statuses == Status.LOST).sum()),
        "starting_frames": int((statuses == Status.STARTING).sum()),
        "gaps": written.gaps(),
        "gap_causes": written.gap_causes(),
        "fixed_share": float(np.median([fixed.mean() for *_, fixed in snapshots] or 0)),
        "restarts": written.restarts(),
        "loops": np.array(recording.numbers)[overview.loops].tolist() if overview else [],
        "keyframes": int(written.is_keyframe.sum()),
        "map_keyframes": len(map_.keyframes.frames) if map_ else 0,
        "landmarks": written.landmarks,
        "interrupted": written.count < len(recording),
        "startup_seconds": ready - began,
        "frames_per_second": written.count / seconds,
    }
    write_atomically(folder / results.CONFIG, yaml.safe_dump(to_plain(config), sort_keys=False))
    write_atomically(folder / results.SUMMARY, json.dumps(summary, indent=2) + "\n")
    series = Series(
        written.numbers[: written.count],
        written.inliers[: written.count],
        written.deviations(),
        statuses == Status.TRACKING,
    )
    page = tracking_page(summary, written.trajectory(), recording.truth, series, snapshots, overview)
    write_atomically(folder / results.REPORT, page)
    if failure:
        raise failure
    return Outcome(summary, overview, received)


def _overview(map_: Map, *, alone: bool) -> Overview:
    """A visit that never met the earlier map is shown `alone`, since the two have no frame in common."""
    if alone:
        visits, deviations = map_.keyframes.visits, map_.landmarks.deviations
        hidden = np.where(visits[map_.landmarks.anchors] == visits[-1], deviations, np.inf)
        map_ = map_._replace(landmarks=map_.landmarks._replace(deviations=hidden))
    return Overview(*map_.cloud(), map_.trajectory().positions, map_.loops())


def _guesses(
    prior: Prior | None, mode: Mode, recording: Recording
) -> Iterator[Float[np.ndarray, "4 4"] | None]:
    """One for each frame."""
    yield None
    given = 1
    try:
        for motion in prior.motions if prior else ():
            # Lengths in no unit would mislead a tracker that works in metres.
            usable = mode == "mono" or (prior is not None and prior.metric)
            yield motion if usable else make_pose(motion[:3, :3], np.zeros(3))
            given += 1
    except UserError:
        # The prior reads ahead, so a bad frame stops it early. The good frames before that still get poses.
        yield from itertools.repeat(None, min(len(recording) - given, _MOST_UNGUIDED))
        raise
    yield from itertools.repeat(None)
