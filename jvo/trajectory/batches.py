"""Arithmetic on very many small matrices.

Arrays here are in Fortran order: each entry's values for all poses lie side by side, so NumPy's loops run
along the poses and not along rows of three. With blocks that fit the cache, that is some five times as fast.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    Matrices = Float[np.ndarray, "n 3 3"]
    Vectors = Float[np.ndarray, "n 3"]

_BLOCK_ROWS = 8192


def blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, count, _BLOCK_ROWS)]


def in_blocks(function: Callable[..., Sequence[np.ndarray]], *arrays: np.ndarray) -> Float[np.ndarray, "k n"]:
    """`function(*arrays)`, for a function that gives k numbers for each row."""
    results = np.empty((len(function(*(array[:0] for array in arrays))), len(arrays[0])))
    for block in blocks(len(arrays[0])):
        results[:, block] = function(*(array[block] for array in arrays))
    return results


def take(array: np.ndarray, rows: Int[np.ndarray, " m"]) -> np.ndarray:
    """`array[rows]`, for an array in Fortran order. Consecutive rows give a view."""
    if len(rows) and rows[0] >= 0 and rows[-1] < len(array) and (np.diff(rows) == 1).all():
        return array[rows[0] : rows[-1] + 1]
    # `np.take` would first copy all of an array that is not contiguous.
    return np.take(array.T, rows, axis=-1).T if array.flags.f_contiguous else array[rows]


def transposed(A: Matrices) -> Matrices:
    return A.swapaxes(1, 2)


def product(A: Matrices, B: Matrices) -> Matrices:
    return np.einsum("nij,njk->nik", A, B, order="F")


def applied(A: Matrices, vectors: Vectors) -> Vectors:
    return np.einsum("nij,nj->ni", A, vectors, order="F")


def lengths(vectors: Vectors) -> Float[np.ndarray, " n"]:
    return np.sqrt(np.einsum("ni,ni->n", vectors, vectors))


def inverted(A: Matrices) -> Matrices:
    """General inverses, as the cofactors over the determinant."""
    inverse = np.empty(A.shape, order="F")
    for i in range(3):
        for j in range(3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            inverse[:, j, i] = A[:, a, c] * A[:, b, d] - A[:, a, d] * A[:, b, c]
    return inverse / np.einsum("ni,ni->n", A[:, 0], inverse[:, :, 0])[:, None, None]
