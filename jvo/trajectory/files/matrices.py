"""Poses as matrices of four columns, one below the other."""

import itertools

import numpy as np

from jvo.errors import UserError
from jvo.trajectory.files.table import SEARCHED_ROWS, Table
from jvo.trajectory.poses import Trajectory, rigid_poses, rotation_defect


def holds_matrices(table: Table) -> bool:
    """Rows of a time and a position have four columns too, but do not make rotations."""
    if table.width() != 4:
        return False
    rows = (
        [table.number(cell, line, gaps=True) for cell in (*cells, "", "", "")[:4]]
        for line, cells in itertools.islice(table.rows(), SEARCHED_ROWS)
    )
    values = np.array(list(rows))
    R = values[: len(values) // 4 * 4].reshape(-1, 4, 4)[:, :3, :3]
    R = R[_are_known(R)]
    return 2 * int((rotation_defect(R) < 0.1).sum()) > len(R)


def read_matrices(table: Table) -> Trajectory:
    """4x4 matrices, or a lone 3x4. One is skipped where the reconstruction lost track, and wrote so."""
    values = table.numbers(gaps=True).ravel()
    if len(values) != 12 and len(values) % 16:
        raise UserError(
            f"{table.path}: found {len(values)} numbers, but a 4x4 matrix has 16. Restore the file."
        )
    matrices = values.reshape(-(-len(values) // 16), -1, 4)
    rows = np.flatnonzero(known := _are_known(matrices[:, :3]))
    return Trajectory(
        rigid_poses(matrices[known], lambda row: f"{table.path} (matrix {rows[row] + 1})"),
        notes=("4x4 matrices, no times",),
        skipped=tuple(np.flatnonzero(~known).tolist()),
    )


def _are_known(matrices: np.ndarray) -> np.ndarray:
    return np.isfinite(matrices).all(axis=(1, 2)) & matrices.any(axis=(1, 2))
