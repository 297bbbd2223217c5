"""The output folder of `jvo track`, read as a recording with labels."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jvo.errors import UserError
from jvo.files import exists, read_text
from jvo.geometry.host import invert, rotation_angle
from jvo.plain_json import parse_json
from jvo.recordings import Recording, open_recording
from jvo.tracking import results
from jvo.tracking.estimate import Status
from jvo.trajectory import read_trajectory
from jvo.trajectory.table import read_table

_STATES = [status.name.lower() for status in Status]
_VARIANCES = [f"cov_{i}{i}" for i in range(6)]
_NUMBER, _TEXT = (int, float), (str,)
_OPTIONS = {
    **dict.fromkeys(["fov_deg", "depth_scale", "baseline"], _NUMBER),
    **dict.fromkeys(["image_topic", "depth_topic", "right_topic", "truth_topic"], _TEXT),
    "calib": (list,),
    "colour": (bool,),
}
_MOVING = 10.0  # A step that is this many of its own deviations long is no rest.
_ADVICE = "Restore it, or run `jvo track` again."


class Tracked(NamedTuple):
    recording: Recording  # All of it, opened as the tracker opened it.
    frames: range  # Those that were tracked.
    T_world_camera: Float[np.ndarray, "frames 4 4"]
    measured: Bool[np.ndarray, " frames"]  # Neither lost, nor waiting for a monocular start-up.
    deviations: Float[np.ndarray, "frames 2"]  # Of the translation and the rotation from the frame before.
    maps: Int[np.ndarray, " frames"]  # Rises where the tracker started again.
    metric: bool

    def trusted(self, max_deviation: float) -> Bool[np.ndarray, " frames"]:
        """The measured frames whose motion deviates by at most `max_deviation` times the usual amount.

        The limit is relative because the tracker's covariance ranks frames better than it sizes their errors,
        and because a monocular path has no unit.
        """
        steps = self.measured[1:] & self.measured[:-1]
        if not steps.any():
            return np.zeros_like(self.measured)
        T = invert(self.T_world_camera[:-1]) @ self.T_world_camera[1:]
        sizes = np.stack([np.linalg.norm(T[:, :3, 3], axis=1), rotation_angle(T[:, :3, :3])], axis=1)
        deviations = self.deviations[1:]
        # A resting camera's frames match far better than any motion's, so they must not set the standard.
        moving = steps & (sizes > _MOVING * deviations).any(1)
        usual = np.median(deviations[moving if moving.any() else steps], axis=0)
        certain = (deviations <= max_deviation * usual).all(1) & (np.diff(self.maps) == 0)
        return self.measured & np.append(True, certain)


def is_tracked(folder: Path) -> bool:
    """A run that ended in an error has no summary, and `open_tracked` says so."""
    signs = [(folder / name).is_file() for name in (results.SUMMARY, results.FRAMES, results.TRAJECTORY)]
    return sum(signs) > 1


def open_tracked(folder: Path, **overrides: Any) -> Tracked:
    """`overrides` are options of `open_recording` that replace the stored ones."""
    path, options, selection, restarts, metric = _read_summary(folder / results.SUMMARY)
    if overrides.keys() & {"calib", "fov_deg"}:
        options |= {"calib": None, "fov_deg": None}
    if not exists(path):
        raise UserError(
            f"{folder}: was tracked from {path}, which is not there now. Put it back, or correct "
            f'"recording" in {results.SUMMARY}.'
        )
    try:
        recording = open_recording(path, **options | overrides)
    except UserError as error:
        raise UserError(f"{folder}: its recording cannot be opened again. {error}") from error
    trajectory = read_trajectory(folder / results.TRAJECTORY, format="tum")
    frames = range(len(recording))[selection][: len(trajectory)]  # An interrupted run has fewer rows.
    stamps = recording.stamps[list(frames)]
    assert trajectory.stamps is not None
    if len(frames) < len(trajectory) or np.abs(stamps - trajectory.stamps).max() > 1e-4:
        raise UserError(f"{folder}: its times are not those of the frames of {path}. Run `jvo track` again.")
    measured, deviations = _read_frames(folder / results.FRAMES, frames.start, frames.step)
    if len(measured) != len(trajectory):
        raise UserError(
            f"{folder / results.FRAMES}: has {len(measured)} rows, and {results.TRAJECTORY} has "
            f"{len(trajectory)}. {_ADVICE}"
        )
    maps = np.cumsum([frame in restarts for frame in frames])
    return Tracked(recording, frames, trajectory.T_world_camera, measured, deviations, maps, metric)


def _read_summary(path: Path) -> tuple[Path, dict[str, Any], slice, set[int], bool]:
    """The recording, its options, the chosen frames, those that start a map, and whether it is metric."""
    if not path.is_file():
        raise UserError(f"{path}: is missing, so the tracking did not finish. Run `jvo track` again.")
    summary = parse_json(read_text(path, limit_bytes=16 * 2**20), path)
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        if summary["format_version"] > results.FORMAT_VERSION:
            raise UserError(f"{path}: was written by a later jvo. Update this one.")
        options = {k: v for k, v in summary.get("recording_options", {}).items() if v is not None}
        start, stop, stride = selection = summary.get("selection", [None] * 3)
        if (
            all(isinstance(value, _OPTIONS[name]) for name, value in options.items())
            and all(isinstance(name, str) for name in options.get("calib", ()))
            and all(isinstance(number, int | None) for number in selection)
            and (stride is None or stride > 0)
            and isinstance(summary["metric_scale"], bool)
        ):
            source = path.parent / summary["recording"]  # Absolute, unless the user has corrected it.
            return (
                source,
                options,
                slice(start, stop, stride),
                set(summary.get("restarts", ())),
                summary["metric_scale"],
            )
    raise UserError(f"{path}: is damaged, or `jvo track` did not write it. {_ADVICE}")


def _read_frames(
    path: Path, start: int, stride: int
) -> tuple[Bool[np.ndarray, " frames"], Float[np.ndarray, "frames 2"]]:
    table, wanted = read_table(path), ["frame", "state", *_VARIANCES]
    headers = ([name.lower() for name in names] for _, names, _ in table.headers())
    if not (names := next((names for names in headers if set(wanted) <= set(names)), None)):
        raise UserError(f"{path}: has no header with frame, state and cov_00 to cov_55. {_ADVICE}")
    frame, state, *columns = map(names.index, wanted)
    measured, variances = list[bool](), []
    for line, cells in table.rows():
        if len(cells) != len(names):
            raise UserError(f"{path}:{line}: has {len(cells)} values for {len(names)} columns. {_ADVICE}")
        if table.number(cells[frame], line) != (number := start + stride * len(measured)):
            raise UserError(f"{path}:{line}: is not frame {number}, which comes next. {_ADVICE}")
        if cells[state].lower() not in _STATES:
            raise UserError(f"{path}:{line}: '{cells[state][:40]}' is no state. Give {' or '.join(_STATES)}.")
        measured.append(cells[state].lower() == "tracking")
        variances.append([table.number(cells[column], line) for column in columns])
    return np.array(measured), np.sqrt(np.abs(variances).reshape(-1, 2, 3).sum(2))
