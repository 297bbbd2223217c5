"""The text files beside a recording's images: lists, times, actions, the depth unit and the truth."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jvo.errors import UserError, suggest
from jvo.recordings.calibration.reading import read_rig
from jvo.recordings.calibration.rig import Rig
from jvo.recordings.folders import Folder, check_present, last_number
from jvo.recordings.images import IMAGE_SUFFIXES
from jvo.trajectory import Trajectory
from jvo.trajectory.association import nearest
from jvo.trajectory.table import is_number, read_table
from jvo.trajectory.times import PER_SECOND, detect_time_unit, read_times

ACTIONS = ("forward", "left", "right")
MAX_DEPTH_GAP_SECONDS = 0.02  # TUM's own rule.
_ACTION_NUMBERS = {
    spelling: number
    for number, name in enumerate(ACTIONS)
    for spelling in (name, f"move{name}", f"turn{name}", str(number))
}
_CALIBRATION_NAMES = [
    f"{stem}.{suffix}" for stem in ("calib", "calibration") for suffix in ("txt", "yaml", "yml", "json")
]
_Stamps = Float[np.ndarray, " frames"]


def rig_in(folder: Folder, *, colour: bool = False) -> Callable[[], Rig | None]:
    """A function that reads the folder's own calibration, if it has one."""
    path = folder.find(*_CALIBRATION_NAMES)
    return lambda: read_rig([path], colour=colour) if path else None


def read_listing(path: Path, folder: Path, *, pair: int = 0) -> tuple[_Stamps, list[str]]:
    """Rows of a time and a file in `folder`, in order of time. `pair` picks among several such in a row."""
    table = read_table(path, lambda cells: len(cells) > 1 and any(map(_is_file_name, cells)))
    name_at: dict[float, str] = {}
    for line, cells in table.rows():
        cells = cells[2 * pair : 2 * pair + 2]
        if len(cells) != 2 or _is_file_name(cells[0]) == _is_file_name(cells[1]):
            raise UserError(f"{path}:{line}: expected a time and an image's file name. Correct that line.")
        time, name = cells if _is_file_name(cells[1]) else cells[::-1]
        name = name.replace("\\", "/")
        if name_at.setdefault(table.number(time, line), name) != name:
            raise UserError(f"{path}:{line}: the time {time} is given to two images. Correct that line.")
    times = np.array(sorted(name_at))
    names = [name_at[time] for time in times.tolist()]
    check_present(path, folder, names)
    return times / PER_SECOND[detect_time_unit(times)], names


def match_times(stamps: _Stamps, others: _Stamps, max_gap: float) -> Int[np.ndarray, " frames"]:
    """For each stamp the index of the nearest of the sorted `others`, or -1 if none is near enough."""
    closest = nearest(others, stamps)
    return np.where(np.abs(others[closest] - stamps) <= max_gap, closest, -1)


def match_depth(origin: str, stamps: _Stamps, depth_stamps: _Stamps) -> tuple[np.ndarray, tuple[str, ...]]:
    """`match_times` for depth, with a note on the frames that are left without."""
    closest = match_times(stamps, depth_stamps, MAX_DEPTH_GAP_SECONDS)
    if not (lone := int((closest < 0).sum())):
        return closest, ()
    return closest, (
        f"{origin} has no depth within {MAX_DEPTH_GAP_SECONDS} s of {lone} of the {len(stamps)} images: "
        "those frames have no depth readings.",
    )


def match_right(origin: str, stamps: _Stamps, right_stamps: _Stamps) -> tuple[np.ndarray, tuple[str, ...]]:
    """`match_times` for a right camera, with a note on the frames that have to be dropped."""
    max_gap = min(0.01, float(np.median(np.diff(stamps))) / 4) if len(stamps) > 1 else 0.01
    closest = match_times(stamps, right_stamps, max_gap)
    if (lone := int((closest < 0).sum())) == len(stamps):
        raise UserError(
            f"{origin}: no right image was taken within {1000 * max_gap:.3g} ms of a left one. Stereo needs "
            "cameras that are triggered together."
        )
    return closest, (f"{lone} left images have no right image in {origin}, and are left out.",) * bool(lone)


def read_frame_times(path: Path, folder: Path, names: Sequence[str]) -> _Stamps:
    """One time for each of the images `names` in `folder`."""
    stamps = read_times(path)
    if len(stamps) != len(names):
        counts = f"{path} has {len(stamps)} times, but {folder} has {len(names)} images"
        if len(stamps) > len(names) and (missing := _first_gap(names)):
            raise UserError(f"{folder / missing}: is missing: {counts}. Restore it, or remove its time.")
        raise UserError(f"{counts}. Give one time for each image.")
    if (backwards := np.diff(stamps) <= 0).any():
        place = read_table(path).place(int(backwards.argmax()) + 1)
        raise UserError(f"{place}: this time is not later than the one before. Correct it.")
    return stamps


def read_actions(path: Path, frames: int) -> Int[np.ndarray, " frames-1"]:
    """Row i leads from frame i to frame i + 1. A row for the last frame, which leads nowhere, is dropped."""
    table = read_table(path, lambda cells: is_number(cells[0]) or _spelling(cells) in _ACTION_NUMBERS)
    rows = list(table.rows())
    if len(rows) not in (frames - 1, frames):
        raise UserError(
            f"{path}: has {len(rows)} actions for {frames} frames. Give {frames - 1}: one for each step."
        )
    for line, cells in rows[: frames - 1]:
        if _spelling(cells) not in _ACTION_NUMBERS:
            name = " ".join(cells)[:40]
            raise UserError(
                f"{path}:{line}: '{name}' is not an action or 0, 1 or 2. {suggest(name, ACTIONS)}"
            )
    return np.array([_ACTION_NUMBERS[_spelling(cells)] for _, cells in rows[: frames - 1]], np.int32)


def read_depth_scale(folder: Folder) -> float | None:
    if (path := folder.find("depth_scale.txt")) is None:
        return None
    table = read_table(path)
    values = table.numbers(expected="units per metre")
    cell = next(table.rows())[1][0]
    if values.size != 1 or values[0, 0] < 1 or re.fullmatch(r"\d{1,3}[.,]000", cell):
        raise UserError(f"{path}: must hold one number, the units per metre, as in 1000 for millimetres.")
    return float(values[0, 0])


def truth_by_frame(
    path: Path, truth: Trajectory, stamps: _Stamps, names: Sequence[str]
) -> tuple[Trajectory | None, tuple[str, ...]]:
    """Gives poses that have no times those of their frames: by row, or by the number in an image's name."""
    if truth.frames is None and len(truth) == len(stamps):
        return dataclasses.replace(truth, stamps=stamps), ()
    numbers = [last_number(name) for name in names]
    whole = [int(number) for number in numbers if number is not None and number < 2**31 and number % 1 == 0]
    numbered = np.array(whole) if len(set(whole)) == len(names) else np.arange(len(names))
    if truth.frames is not None or (len(truth) > len(names) and numbered.max() < len(truth) and whole):
        rows = np.arange(len(truth)) if truth.frames is None else truth.frames
        _, frames, poses = np.intersect1d(numbered, rows, return_indices=True)
        if len(frames):
            note = f"the {len(truth)} poses in {path} are matched to the numbers in the images' names."
            return Trajectory(truth.T_world_camera[poses], stamps[frames], notes=truth.notes), (note,)
    return None, (
        f"{path} is left out: its {len(truth)} poses have no times, and there are {len(names)} frames.",
    )


def _is_file_name(cell: str) -> bool:
    return cell.lower().endswith((*IMAGE_SUFFIXES, ".npy"))


def _spelling(cells: Sequence[str]) -> str:
    text = "".join(cells)
    if len(cells) == 1 and is_number(text):
        return f"{float(text.replace(',', '.')):g}"  # As NumPy saves them: 1.000e+00.
    return re.sub(r"[_\- ]", "", text.lower())


def _first_gap(names: Sequence[str]) -> str | None:
    """The name that should follow the first run of consecutive numbers."""
    numbers = [last_number(name) for name in names]
    if None in numbers or any(number != int(number) for number in numbers):  # type: ignore[arg-type]
        return None
    whole = [int(number or 0) for number in numbers]
    steps = np.diff(np.array(whole, dtype=object))
    if len(steps) and 2 * (steps == 1).sum() < len(steps):
        return None
    before = int((steps != 1).argmax()) if (steps != 1).any() else len(names) - 1
    missing = 0 if whole[0] == 1 and names[0].startswith("0") and (steps == 1).all() else whole[before] + 1
    return re.sub(r"\d+(?=\D*\.\w+$)", lambda old: str(missing).zfill(len(old[0])), names[before], count=1)
