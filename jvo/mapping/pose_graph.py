"""The pose graph: the keyframes' poses that best fit the relative-pose factors, in SE(3) or Sim(3).

Loops have a Geman-McClure loss, which gives up on one that the rest of the graph contradicts. A right loop
also starts far from its optimum, so the loss begins as a square and is narrowed as the graph converges
(graduated non-convexity).
"""

import numpy as np
import scipy.sparse.csgraph
from jaxtyping import Bool, Float

from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.mapping.gravity import Gravity
from jvo.mapping.map import Factors, Kind, take
from jvo.mapping.normal_equations import Terms, solve

_WIDTH = 6.0**2  # The chi-squared at which a loop's weight has fallen to a quarter.
_NARROWING = 3.0
_MOST_ITERATIONS = 30
_CONVERGED = 1e-3  # The last step's rotation or change of scale.


def optimise(
    S_map_keyframe: Similarities,
    factors: Factors,
    free: Bool[np.ndarray, " keyframes"],
    *,
    rigid: bool,
    gravity: Gravity | None = None,
) -> tuple[Similarities, Bool[np.ndarray, " factors"]]:
    """The new poses, and which factors are loops that had to be given up."""
    is_loop, size, width = factors.kinds == Kind.LOOP, 6 if rigid else 7, np.inf
    used = (factors.kinds == Kind.ODOMETRY) | is_loop
    for _ in range(_MOST_ITERATIONS):
        errors = factor_errors(S_map_keyframe, factors)
        misfits = is_loop * chi_squared(errors, factors.information)
        width = max(_WIDTH, min(width / _NARROWING, 2 * misfits.max(initial=0)))
        weighted = factors.information * (used / (1 + misfits / width) ** 2)[:, None, None]
        terms = [linearise(S_map_keyframe, factors._replace(information=weighted), size)]
        steps = solve(terms, free) if gravity is None else gravity.solve(terms, free, S_map_keyframe)
        S_map_keyframe = moved(S_map_keyframe, steps)
        if width == _WIDTH and np.abs(steps[:, 3:]).max() < _CONVERGED:
            break
    misfits = chi_squared(factor_errors(S_map_keyframe, factors), factors.information)
    return S_map_keyframe, is_loop & (misfits > 3 * _WIDTH)


def moved(S_map_keyframe: Similarities, steps: Float[np.ndarray, "keyframes size"]) -> Similarities:
    """The poses after steps of six or seven numbers."""
    return S_map_keyframe @ similarity.retract(np.pad(steps, ((0, 0), (0, 7 - steps.shape[1]))))


def factor_errors(S_map_keyframe: Similarities, factors: Factors) -> Float[np.ndarray, "factors 7"]:
    """The step from where each factor puts its second keyframe to where that is."""
    measured = S_map_keyframe[factors.firsts] @ factors.S_first_second
    return similarity.local_coordinates(similarity.invert(measured) @ S_map_keyframe[factors.seconds])


def chi_squared(errors: Float[np.ndarray, "n 7"], information: Float[np.ndarray, "n 7 7"]) -> np.ndarray:
    return np.einsum("ni,nij,nj->n", errors, information, errors)


def linearise(S_map_keyframe: Similarities, factors: Factors, size: int) -> Terms:
    """The factors' normal equations in the first `size` numbers of each step. Their errors are small."""
    first, second = factors.firsts, factors.seconds
    by_first = -similarity.adjoint(similarity.invert(S_map_keyframe[second]) @ S_map_keyframe[first])
    jacobians = np.stack([by_first, np.broadcast_to(np.eye(7), by_first.shape)])[..., :size]
    weighted = jacobians.mT @ factors.information
    return Terms(
        rows=np.concatenate([first, first, second, second]),
        columns=np.concatenate([first, second, first, second]),
        blocks=(weighted[:, None] @ jacobians).reshape(-1, size, size),
        gradient_rows=np.concatenate([first, second]),
        gradients=-(weighted @ factor_errors(S_map_keyframe, factors)[..., None]).reshape(-1, size),
    )


def drift_covariance(S_map_keyframe: Similarities, factors: Factors, start: int, end: int) -> np.ndarray:
    """Of keyframe `end` as seen from `start`, by the shortest chain of factors between the two.

    A part of the odometry's error is the same at every step, so it grows faster than a random walk.
    """
    chain = take(
        factors, np.isin(factors.kinds, (Kind.ODOMETRY, Kind.LOOP)) & (factors.information[:, 0, 0] > 0)
    )
    count = len(S_map_keyframe)
    pairs, rows = np.unique(
        np.dot([count, 1], np.sort([chain.firsts, chain.seconds], axis=0)), return_index=True
    )
    graph = scipy.sparse.csr_array((np.ones(len(pairs)), np.divmod(pairs, count)), shape=(count, count))
    _, previous = scipy.sparse.csgraph.breadth_first_order(graph, start, directed=False)
    path = [end]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    earlier, later = np.sort([path[:-1], path[1:]], axis=0).astype(int)
    chain = take(chain, rows[np.searchsorted(pairs, earlier * count + later)])
    carried = similarity.adjoint(similarity.invert(S_map_keyframe[end]) @ S_map_keyframe[chain.seconds])
    return (1 + len(path) / 50) * (carried @ np.linalg.inv(chain.information) @ carried.mT).sum(0)
