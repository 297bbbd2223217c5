"""The text files beside a recording's images: lists, times, actions, depth's unit, the camera and the IMU."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from jvo.errors import UserError, suggest
from jvo.recordings.calibration.reading import read_rig
from jvo.recordings.calibration.rig import Rig
from jvo.recordings.folders.listing import Folder, check_present, frame_numbers, renumbered
from jvo.recordings.imu.samples import ImuSource
from jvo.recordings.imu.table import read_imu_table
from jvo.recordings.media.images import IMAGE_SUFFIXES
from jvo.trajectory.files.formats import read_times
from jvo.trajectory.files.table import is_number, read_table
from jvo.trajectory.times import PER_SECOND, detect_time_unit

ACTIONS = ("forward", "left", "right")
_ACTION_NUMBERS = {
    spelling: number
    for number, name in enumerate(ACTIONS)
    for spelling in (name, f"move{name}", f"turn{name}", str(number))
}
_CALIBRATION_NAMES = [
    f"{stem}.{suffix}"
    for stem in ("calib", "calibration")
    for suffix in ("txt", "yaml", "yml", "json", "xml")
] + ["k.txt", "intrinsics.txt"]
_Stamps = Float[np.ndarray, " frames"]


def own_calibration(folder: Folder) -> Path | None:
    return folder.find(*_CALIBRATION_NAMES)


def rig_in(folder: Folder, *, colour: bool = False) -> Callable[[], Rig | None]:
    """A function that reads the folder's own calibration, if it has one."""
    path = own_calibration(folder)
    return lambda: read_rig([path], colour=colour) if path else None


def imu_in(folder: Folder) -> ImuSource:
    """The folder's own samples, and the files that may describe them."""
    source = ImuSource(calibration=tuple(filter(None, (own_calibration(folder), folder.find("imu.yaml")))))
    table = folder.find("imu.csv", "imu.txt")
    return source._replace(read=functools.partial(read_imu_table, table)) if table else source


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


def read_frame_times(path: Path, folder: Path, names: Sequence[str]) -> _Stamps:
    """One time for each of the images `names` in `folder`."""
    stamps = read_times(path)
    if len(stamps) != len(names):
        counts = f"{path} has {len(stamps)} times, but {folder} has {len(names)} images"
        if len(stamps) > len(names) and (missing := _first_missing(names)):
            raise UserError(f"{folder / missing}: is missing: {counts}. Restore it, or remove its time.")
        raise UserError(f"{counts}. Give one time for each image.")
    if (backwards := np.diff(stamps) <= 0).any():
        place = read_table(path).place(int(backwards.argmax()) + 1)
        raise UserError(f"{place}: this time is not later than the one before. Correct it.")
    return stamps


def read_actions(path: Path, frames: int) -> Int[np.ndarray, " frames-1"]:
    """Row i leads from frame i to frame i + 1. A row for the last frame, which leads nowhere, is dropped."""
    table = read_table(path, _is_action_row)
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


def _is_file_name(cell: str) -> bool:
    return cell.lower().endswith((*IMAGE_SUFFIXES, ".npy"))


def _is_action_row(cells: Sequence[str]) -> bool:
    """A misspelt first action must not pass for a header, which would shift the rest by a frame."""
    spelling = _spelling(cells)
    is_word = len(cells) == 1 and not re.search("action|command| ", cells[0].lower())
    return is_number(cells[0]) or spelling in _ACTION_NUMBERS or is_word


def _spelling(cells: Sequence[str]) -> str:
    text = "".join(cells)
    if len(cells) == 1 and is_number(text):
        return f"{float(text.replace(',', '.')):g}"  # As NumPy saves them: 1.000e+00.
    return re.sub(r"[_\- ]", "", text.lower())


def _first_missing(names: Sequence[str]) -> str | None:
    """The name that would make images with consecutive numbers one more."""
    if not (numbers := frame_numbers(names)):
        return None
    gaps = np.flatnonzero(np.diff(numbers) != 1)
    if 2 * len(gaps) > len(numbers):
        return None
    missing = numbers[gaps[0]] + 1 if len(gaps) else 0 if numbers[0] == 1 else numbers[-1] + 1
    return renumbered(names[0], missing)
