"""Sparse normal equations in square blocks, which the pose graph and the global adjustment share.

Each block of unknowns is a keyframe's step. Anything else that is estimated, such as a calibration or a
keyframe's velocity, is one more numbered block to the solver.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from jaxtyping import Bool, Float, Int

_DAMPING = 1e-9  # Relative to the diagonal. It only keeps still what nothing measures.


class Terms(NamedTuple):
    """Summands of `matrix @ step = gradient`."""

    rows: Int[np.ndarray, " blocks"]
    columns: Int[np.ndarray, " blocks"]
    blocks: Float[np.ndarray, "blocks size size"]
    gradient_rows: Int[np.ndarray, " parts"]
    gradients: Float[np.ndarray, "parts size"]


def sum_by(groups: Int[np.ndarray, " n"], values: Float[np.ndarray, "n ..."], count: int) -> np.ndarray:
    """The sum of the values in each of `count` groups. `np.add.at` takes several times as long."""
    n, row = len(groups), values.shape[1:]
    members = scipy.sparse.csc_array((np.ones(n), groups, np.arange(n + 1)), shape=(count, n))
    return (members @ values.reshape(n, int(np.prod(row)))).reshape(count, *row)


def solve(terms: list[Terms], free: Bool[np.ndarray, " unknowns"]) -> Float[np.ndarray, "unknowns size"]:
    """The steps of the free blocks, and zeros for the others. It empties `terms`, to make room."""
    return solve_for(terms, free, gradient_of(terms, len(free)))


def gradient_of(terms: list[Terms], unknowns: int) -> Float[np.ndarray, "unknowns size"]:
    return np.asarray(sum(sum_by(part.gradient_rows, part.gradients, unknowns) for part in terms))


def solve_for(
    terms: list[Terms], free: Bool[np.ndarray, " unknowns"], sides: Float[np.ndarray, "unknowns size *many"]
) -> Float[np.ndarray, "unknowns size *many"]:
    """As `solve`, with these right-hand sides in place of the terms' gradient."""
    steps = np.zeros_like(sides)
    if free.any():
        # With no pivoting and a symmetric ordering, SuperLU has a Cholesky factor's fill.
        options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
        factor = scipy.sparse.linalg.splu(_assemble(terms, free), **options)
        steps[free] = factor.solve(sides[free].reshape(-1, *sides.shape[2:])).reshape(-1, *sides.shape[1:])
    return steps


def _assemble(terms: list[Terms], free: Bool[np.ndarray, " unknowns"]) -> scipy.sparse.csc_array:
    count, size, number = int(free.sum()), terms[0].blocks.shape[-1], np.cumsum(free) - 1
    used = [free[part.rows] & free[part.columns] for part in terms]
    codes = [(number[x.rows] * count + number[x.columns])[kept] for x, kept in zip(terms, used, strict=True)]
    diagonal = (count + 1) * np.arange(count)
    places = np.unique(np.concatenate([diagonal, *codes]))
    summed = np.zeros((len(places), size, size))
    while terms:
        own, groups = np.unique(codes.pop(), return_inverse=True)
        summed[np.searchsorted(places, own)] += sum_by(groups, terms.pop().blocks[used.pop()], len(own))
    entries = np.searchsorted(places, diagonal)[:, None], np.arange(size), np.arange(size)
    summed[entries] = (1 + _DAMPING) * summed[entries] + 1e-30
    columns, starts = (
        np.int32(places % count),
        np.int32(np.searchsorted(places, count * np.arange(count + 1))),
    )
    return scipy.sparse.bsr_array((summed, columns, starts), shape=(count * size,) * 2).tocsr().T
