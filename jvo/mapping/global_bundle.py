"""Bundle adjustment over a whole map, with the window's residual: a pixel and an inverse depth.

The landmarks are eliminated as in `jvo.tracking.backend.bundle`, whose letters this follows. They are taken a
few thousand observations at a time, so the Jacobians of the whole map are never in memory at once. The
relative-pose factors join in: dense alignment adds what the points do not see, and the others hold a
monocular scale and any keyframe that has few points.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Bool, Float, Int

from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.mapping import pose_graph
from jvo.mapping.gravity import Gravity
from jvo.mapping.map import Kind, Map, take
from jvo.mapping.normal_equations import Terms, sum_by
from jvo.mapping.residuals import cauchy_loss, cauchy_weight, point_transform, projection

_CHUNK = 4096  # Observations whose Jacobians fit a second-level cache.
_ROUNDING = 8  # Of a sum, in its last place. A diagonal that is raised by it stays positive definite.
OUTLIER = 5.0**2  # A chi-squared, over an observation's three coordinates.
_CONVERGED = 2e-3  # The share by which the last step lowered the cost.
_STIFFNESS = 2e-4  # In radians: about what the observations allow of the turn between two keyframes.


class Solution(NamedTuple):
    S_map_keyframe: Similarities
    points: Float[np.ndarray, "landmarks 4"]  # In the frames that their anchors had at the start.


class Chunk(NamedTuple):
    """All observations of some landmarks, in the order of those, with the observation axis last."""

    rows: Int[np.ndarray, " n"]  # In the map's table.
    landmarks: Int[np.ndarray, " landmarks"]
    keyframes: Int[np.ndarray, " keyframes"]
    pairs: Int[np.ndarray, "2 pairs"]  # The keyframes and anchors that occur together.
    landmark_of: Int[np.ndarray, " n"]  # These three count within the chunk.
    keyframe_of: Int[np.ndarray, " n"]
    pair_of: Int[np.ndarray, " n"]
    measured: Float[np.ndarray, "3 n"]
    whitening: Float[np.ndarray, "3 3 n"]


class Eliminated(NamedTuple):
    """What gives a chunk's landmarks their steps, once the poses have theirs."""

    E_transposed: Any  # Sparse, with a 3x6 block for each observation.
    e: Float[np.ndarray, "landmarks 3"]
    inverse_U: Float[np.ndarray, "landmarks 3 3"]

    def point_steps(self, pose_steps: Float[np.ndarray, "keyframes 6"]) -> Float[np.ndarray, "landmarks 4"]:
        rest = self.e - (self.E_transposed @ pose_steps.ravel()).reshape(-1, 3)
        return np.insert(np.einsum("nji,nj->ni", self.inverse_U, rest), 2, 0, axis=1)


def adjust(map_: Map, free: Bool[np.ndarray, " keyframes"], iterations: int) -> Map:
    """Moves the free keyframes and all that they see, and forgets the observations that do not fit then."""
    chunks, factors = list(split(map_, free)), take(map_.factors, map_.factors.kinds != Kind.GUESS)
    misfits, deviations = np.zeros(len(map_.observations.keyframes)), map_.landmarks.deviations.copy()
    gravity = Gravity(map_.keyframes, _STIFFNESS)

    def cost_of(solution: Solution) -> float:
        for chunk in chunks:
            misfits[chunk.rows] = _misfits(map_, chunk, solution)
        errors = pose_graph.factor_errors(solution.S_map_keyframe, factors)
        others = pose_graph.chi_squared(errors, factors.information).sum()
        return cauchy_loss(misfits).sum() + others + gravity.chi_squared(solution.S_map_keyframe)

    cost = cost_of(now := Solution(map_.keyframes.S_map_keyframe, map_.landmarks.points_anchor))
    for _ in range(iterations):
        terms = [pose_graph.linearise(now.S_map_keyframe, factors, 6)]
        eliminated = [eliminate(map_, chunk, *_linearise(map_, chunk, now), terms) for chunk in chunks]
        steps, point_steps = gravity.solve(terms, free, now.S_map_keyframe), np.zeros_like(now.points)
        for chunk, part in zip(chunks, eliminated, strict=True):
            point_steps[chunk.landmarks] = part.point_steps(steps[chunk.keyframes])
            deviations[chunk.landmarks] = part.inverse_U[:, 2, 2]
        del eliminated  # A large map has no room for two sets.
        for share in 1, 0.3, 0.1, 0:
            points = np.maximum(now.points + share * point_steps, [-np.inf, -np.inf, 1, 0])
            tried = Solution(pose_graph.moved(now.S_map_keyframe, share * steps), points)
            if (new_cost := cost_of(tried)) <= cost:
                break
        if not new_cost <= cost:
            break
        now, cost, gain = tried, new_cost, cost - new_cost
        if gain < _CONVERGED * cost:
            break
    return map_._replace(
        keyframes=map_.keyframes._replace(S_map_keyframe=now.S_map_keyframe),
        landmarks=map_.landmarks._replace(points_anchor=_anchored(map_, chunks, now), deviations=deviations),
        observations=take(map_.observations, misfits < OUTLIER),
    )


def split(map_: Map, free: Bool[np.ndarray, " keyframes"]) -> Iterator[Chunk]:
    """The observations of the landmarks that tie a free keyframe to another one."""
    seen, count = map_.observations, len(map_.landmarks.anchors)
    matter = np.bincount(seen.landmarks, minlength=count) > 1
    matter &= np.bincount(seen.landmarks, free[seen.keyframes], count) > 0
    order = np.argsort(seen.landmarks, kind="stable")
    order = order[matter[seen.landmarks[order]]]
    cuts = np.searchsorted(seen.landmarks[order], seen.landmarks[order[_CHUNK::_CHUNK]])
    for rows in filter(len, np.split(order, cuts)):
        landmarks, landmark_of = np.unique(seen.landmarks[rows], return_inverse=True)
        keyframes, keyframe_of = np.unique(seen.keyframes[rows], return_inverse=True)
        codes = seen.keyframes[rows] * len(free) + map_.landmarks.anchors[seen.landmarks[rows]]
        codes, pair_of = np.unique(codes, return_inverse=True)
        whitening = np.zeros((3, 3, len(rows)), np.float32)
        (xx, xy), (_, yy) = seen.covariances[rows].transpose(1, 2, 0)
        whitening[0, 0], whitening[1, 1] = xx**-0.5, (yy - xy * xy / xx) ** -0.5
        whitening[1, 0], whitening[2, 2] = -xy / xx * whitening[1, 1], 1 / seen.inverse_depth_deviations[rows]
        measured = np.vstack([seen.pixels[rows].T, seen.inverse_depths[rows]])
        pairs = divmod(codes, len(free))
        yield Chunk(
            rows,
            landmarks,
            keyframes,
            np.array(pairs),
            landmark_of,
            keyframe_of,
            pair_of,
            measured,
            whitening,
        )


def in_cameras(
    map_: Map, chunk: Chunk, now: Solution
) -> tuple[Float[np.ndarray, "4 4 n"], Float[np.ndarray, "4 n"]]:
    """Each observation's transform from the anchor's frame, and its point in the keyframe's."""
    keyframes, anchors = chunk.pairs
    T = point_transform(now.S_map_keyframe[keyframes], map_.keyframes.S_map_keyframe[anchors])
    # Between a keyframe and an anchor float32 is exact enough, however large the map.
    T = _spread(T, chunk.pair_of)
    return T, np.einsum("ijn,jn->in", T, _spread(now.points[chunk.landmarks], chunk.landmark_of))


def reproject(map_: Map, chunk: Chunk, now: Solution) -> tuple[np.ndarray, ...]:
    """Each observation's intrinsics, transform from the anchor's frame, point, and whitened error."""
    T, points = in_cameras(map_, chunk, now)
    intrinsics = _spread(map_.keyframes.intrinsics[chunk.keyframes], chunk.keyframe_of)
    errors = np.einsum("ijn,jn->in", chunk.whitening, chunk.measured - projection.project(intrinsics, points))
    return intrinsics, T, points, np.where(projection.in_front(points), errors, 1e3)


def _spread(
    values: Float[np.ndarray, "m ..."], rows: Int[np.ndarray, " n"], dtype: Any = np.float32
) -> Float[np.ndarray, "... n"]:
    return np.moveaxis(values, 0, -1).astype(dtype, order="C").take(rows, -1)


def _misfits(map_: Map, chunk: Chunk, now: Solution) -> Float[np.ndarray, " n"]:
    return (reproject(map_, chunk, now)[-1] ** 2).sum(0)


def jacobians(intrinsics: Any, T: Any, points: Any, errors: Any, whitening: Any) -> tuple[Any, Any, Any]:
    """The errors and their derivatives by the pose and by the landmark, all whitened and weighted."""
    xp, weight = points.__array_namespace__(), cauchy_weight((errors**2).sum(0)) ** 0.5
    by_landmark = xp.einsum("ijn,jkn->ikn", projection.point_jacobian(intrinsics, points), T[:, (0, 1, 3)])
    plain = xp.concatenate([projection.pose_jacobian(intrinsics, points), by_landmark], axis=1)
    whitened = xp.einsum("ijn,jkn->ikn", weight * whitening, plain)
    return weight * errors, whitened[:, :6], whitened[:, 6:]


def _linearise(map_: Map, chunk: Chunk, now: Solution) -> tuple[Any, Any, Any]:
    return jacobians(*reproject(map_, chunk, now), chunk.whitening)  # type: ignore[call-arg]


def eliminate(
    map_: Map,
    chunk: Chunk,
    errors: Float[np.ndarray, "3 n"],
    by_pose: Float[np.ndarray, "3 6 n"],
    by_landmark: Float[np.ndarray, "3 3 n"],
    terms: list[Terms],
    damping: float = 1.0,
) -> Eliminated:
    """Appends the chunk's part of the reduced system to `terms`, in the Jacobians' precision."""
    keyframes, landmarks = len(chunk.keyframes), len(chunk.landmarks)
    starts = np.searchsorted(chunk.landmark_of, np.arange(landmarks + 1))
    C = np.add.reduceat(np.einsum("ijn,ikn->jkn", by_landmark, by_landmark), starts[:-1], axis=-1)
    c = np.add.reduceat(np.einsum("ijn,in->jn", by_landmark, errors), starts[:-1], axis=-1)
    # What nothing measures stays put: a step of one radian, or of the typical depth, costs one sigma.
    C[(0, 1), (0, 1)] += damping
    C[2, 2] += damping * map_.keyframes.typical_depths[map_.landmarks.anchors[chunk.landmarks]] ** 2
    raised = 1 + _ROUNDING * float(np.finfo(C.dtype).eps) * np.eye(3)
    inverse_U = np.linalg.inv(np.linalg.cholesky(C.transpose(2, 0, 1) * raised))
    e = np.einsum("nij,jn->ni", inverse_U, c)
    reduced = np.einsum("ijn,kjn->ikn", by_landmark, _spread(inverse_U, chunk.landmark_of, C.dtype))
    blocks = np.einsum("ijn,ikn->jkn", reduced, by_pose).transpose(2, 0, 1).copy()
    E_transposed = scipy.sparse.bsr_array((blocks, chunk.keyframe_of, starts), (3 * landmarks, 6 * keyframes))
    E = E_transposed.T
    product = E @ E_transposed
    A = sum_by(chunk.keyframe_of, np.einsum("ijn,ikn->jkn", by_pose, by_pose).transpose(2, 0, 1), keyframes)
    a = sum_by(chunk.keyframe_of, np.einsum("ijn,in->jn", by_pose, errors).T, keyframes)
    terms.append(
        Terms(
            rows=np.append(chunk.keyframes, chunk.keyframes.repeat(np.diff(product.indptr))),
            columns=np.append(chunk.keyframes, chunk.keyframes[product.indices]),
            blocks=np.concatenate([A, -product.data], dtype=C.dtype),
            gradient_rows=chunk.keyframes,
            gradients=a - (E @ e.ravel()).reshape(-1, 6),
        )
    )
    return Eliminated(E_transposed, e, inverse_U)


def _anchored(map_: Map, chunks: list[Chunk], now: Solution) -> Float[np.ndarray, "landmarks 4"]:
    """The points in their anchors' new frames. Those that took no part move with their anchors."""
    T = similarity.invert(now.S_map_keyframe) @ map_.keyframes.S_map_keyframe
    points = now.points.copy()
    for rows in (chunk.landmarks for chunk in chunks):
        moved = np.einsum("nij,nj->in", T[map_.landmarks.anchors[rows]], points[rows])
        points[rows] = np.where(
            projection.in_front(moved), moved / projection.divisor(moved), points[rows].T
        ).T
    return points
