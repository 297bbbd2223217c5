"""Calibrations that are bare numbers: one line, a matrix, or KITTI's projection matrices."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from jvo.errors import UserError
from jvo.geometry.host import make_pose
from jvo.recordings.calibration.keyed import RADTAN_TERMS, Entries, keyed_rig
from jvo.recordings.calibration.rig import Rig, make_camera, matrix_intrinsics, projection_offset
from jvo.trajectory.files.table import Table, is_number, mostly_numbers, read_table

_LABEL = r"P(?:_rect_0)?([0-3])"  # The odometry set's `P0`, or the raw set's `P_rect_00`.
PROJECTION_LINE = re.compile(rf'^[ \t"]*{_LABEL}\b', re.MULTILINE | re.IGNORECASE)
_PRINTED_ARRAY = re.compile(r"\[[-+\d\s.,;eE]+\]")  # A row as NumPy prints it, or a matrix as MATLAB does.
_COLUMNS = {name: name for name in ("fx", "fy", "cx", "cy", *RADTAN_TERMS, "width", "height")}
_COLUMNS |= {"w": "width", "h": "height"} | {
    f"d{n}": term for n, term in enumerate(RADTAN_TERMS[:5])
}  # TUM's.
_FORMS = (
    "Expected one line 'fx fy cx cy' with 0, 4, 5 or 8 distortion coefficients after it, a 3x3 matrix, or a "
    "KITTI, EuRoC, Kalibr, ROS, OpenCV or COLMAP file."
)


def kitti_projections(path: Path) -> dict[int, np.ndarray]:
    """Each camera's 3x4 matrix, by its number."""
    table = read_table(path, lambda cells: PROJECTION_LINE.match(cells[0]) is not None)
    P = {}
    for line, cells in table.rows():
        if not (label := re.match(rf"{_LABEL}\b\s*:?\s*(.*)", cells[0], re.IGNORECASE)):
            continue
        numbers = [table.number(cell, line) for cell in (label[2], *cells[1:]) if cell not in ("", ":")]
        if len(numbers) != 12 or not np.linalg.det(np.reshape(numbers, (3, 4))[:, :3]):
            raise UserError(
                f"{path}:{line}: found {len(numbers)} numbers, but expected the 12 of a camera's 3x4 "
                "projection matrix. Correct that line."
            )
        P[int(label[1])] = np.reshape(numbers, (3, 4))
    return P


def kitti_rig(path: Path, *, colour: bool) -> Rig:
    """The grey pair or the colour pair, or else whichever the file has. The body is camera 0."""
    P = kitti_projections(path)
    left = next((number for number in ((2, 0) if colour else (0, 2)) if number in P), None)
    if left is None:
        raise UserError(f"{path}: has no line for a left camera. Add 'P0:' (grey) or 'P2:' (colour).")
    rig = projection_rig(str(path), P[left])
    if left + 1 not in P or P[left][0, 3] == P[left + 1][0, 3]:
        return rig
    # The colour pair's matrices stray from the x axis by millimetres, but its images are rectified.
    pair = dataclasses.replace(rig, right=projection_rig(str(path), P[left + 1]).left)
    return pair.with_baseline((P[left][0, 3] - P[left + 1][0, 3]) / rig.left.fx)


def numeric_rig(path: Path, text: str) -> Rig:
    if printed := _PRINTED_ARRAY.findall(text):
        lines = re.split(r"[\];]", re.sub(r"[\[,\n]", " ", "".join(printed)))
        table = Table(path, [], lines, None)
    else:
        try:
            table = read_table(path, mostly_numbers)
        except UserError as error:
            raise UserError(f"{path}: has no camera in it. {_FORMS}") from error
    rows = list(table.rows())
    for _, header, _ in table.headers():
        names, (line, cells) = [name.lower() for name in header], rows[0]
        if len(rows) == 1 and len(names) == len(cells) and "fx" in names:
            # A column of text, such as the camera's name, is passed over.
            named = [
                pair for pair in zip(names, cells, strict=True) if pair[0] in _COLUMNS or is_number(pair[1])
            ]
            return _named_rig(str(path), [(name, table.number(cell, line)) for name, cell in named])
    return _unnamed_rig(str(path), [[table.number(cell, line) for cell in cells] for line, cells in rows])


def _named_rig(origin: str, columns: list[tuple[str, float]]) -> Rig:
    values: dict[str, float] = {}
    for name, value in columns:
        if name not in _COLUMNS or _COLUMNS[name] in values:
            raise UserError(
                f"{origin}: the column '{name}' is unknown or repeated. Use: {' '.join(_COLUMNS)}."
            )
        values[_COLUMNS[name]] = value
    return keyed_rig(Entries(origin, values))


def _unnamed_rig(origin: str, rows: list[list[float]]) -> Rig:
    widths = [len(row) for row in rows]
    flat = [value for row in rows for value in row]
    if widths[:3] == [3, 3, 3] and len(rows) <= 4:  # A fourth row holds the distortion.
        intrinsics, lens = matrix_intrinsics(origin, np.array(rows[:3])), flat[9:]
    elif widths in ([4] * 3, [4] * 4):
        intrinsics, lens = matrix_intrinsics(origin, np.array(rows)[:3, :3]), []
    elif widths in ([9], [12]) and flat[1] == 0:  # A matrix on one line: fy is never 0.
        intrinsics, lens = matrix_intrinsics(origin, np.reshape(flat, (3, -1))[:, :3]), []
    elif (len(rows) == 1 or set(widths) == {1} or widths[:-1] == [4]) and len(flat) in (4, 8, 9, 12):
        intrinsics, lens = (flat[0], flat[1], flat[2], flat[3]), flat[4:]
    else:
        raise UserError(f"{origin}: found {len(flat)} numbers on {len(rows)} line(s). {_FORMS}")
    return Rig(origin=origin, left=make_camera(origin, intrinsics, lens))


def projection_rig(origin: str, P: np.ndarray) -> Rig:
    camera = make_camera(origin, matrix_intrinsics(origin, P[:, :3]))
    offset = projection_offset(origin, P)
    return Rig(origin=origin, left=camera, T_body_left=make_pose(np.eye(3), -offset))
