"""Views, and matches between the points of two of them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.mapping.map import Map, rows_of
from jvo.mapping.residuals import point_transform, projection
from jvo.tracking.frontend.descriptors import LENGTH, OCTAVES

Matches = Int[np.ndarray, "2 matches"]  # A point of the query and one of the candidate.

_RATIO = 0.85  # Of the nearest descriptor's squared distance over the next one's.
_LEAST_SIMILARITY = 0.88  # Unrelated descriptors have about 0.8.
_NEARBY = 48  # Keyframes whose overlap with a view is worked out.
_SAMPLES = 32  # Points of the view that serve for that.


class View(NamedTuple):
    """What one camera sees, in its own frame and unit."""

    intrinsics: Float[np.ndarray, "4"]
    size: Int[np.ndarray, "2"]  # Width and height.
    working_focal: float
    metric: bool
    typical_depth: float
    pixels: Float[np.ndarray, "2 n"]
    inverse_depths: Float[np.ndarray, " n"]
    deviations: Float[np.ndarray, " n"]  # Of those.
    descriptors: UInt8[np.ndarray, "n length"]
    landmarks: Int[np.ndarray, " n"]  # Rows of the map's table; -1 for a point that is not in it.

    def points(self) -> Float[np.ndarray, "4 n"]:
        return projection.unproject(self.intrinsics, self.pixels, self.inverse_depths)


def view_of(map_: Map, keyframe: int) -> View:
    keyframes, seen, rows = map_.keyframes, map_.observations, rows_of(map_.observations, keyframe)
    landmarks, S = seen.landmarks[rows], keyframes.S_map_keyframe
    anchors, anchor_of = np.unique(map_.landmarks.anchors[landmarks], return_inverse=True)
    T = point_transform(S[keyframe], S[anchors])[anchor_of]
    points = np.einsum("nij,nj->in", T, map_.landmarks.points_anchor[landmarks])
    z = projection.divisor(points)
    return View(
        intrinsics=keyframes.intrinsics[keyframe],
        size=keyframes.sizes[keyframe],
        working_focal=keyframes.working_focals[keyframe],
        metric=bool(keyframes.metric[keyframe]),
        typical_depth=keyframes.typical_depths[keyframe],
        pixels=seen.pixels[rows].T.astype(float),
        inverse_depths=points[3] / z,
        deviations=map_.landmarks.deviations[landmarks] * T[:, 3, 3] / z**2,
        descriptors=seen.descriptors[rows],
        landmarks=landmarks,
    )


def shifted(descriptors: UInt8[np.ndarray, "n length"], octaves: int | Int[np.ndarray, " n"]) -> np.ndarray:
    """About what the descriptors become in a picture that is 2 ** `octaves` times as large."""
    sources = np.clip(np.arange(OCTAVES) - np.asarray(octaves)[..., None], 0, OCTAVES - 1)
    rows = OCTAVES * np.arange(len(descriptors))[:, None] + sources
    return descriptors.reshape(-1, LENGTH // OCTAVES).take(rows, 0).reshape(-1, LENGTH)


def match_descriptors(query: View, candidate: View, octaves: int) -> Matches:
    """Mutual nearest neighbours that stand out. The query sees things 2 ** `octaves` times as large."""
    return _best_pairs(_unit(query.descriptors) @ _unit(shifted(candidate.descriptors, octaves)).T)


def match_projections(
    query: View, candidate: View, S_candidate_query: Similarities, radius: float
) -> Matches:
    """The same among the points within `radius` pixels of where the pose puts the candidate's."""
    points = point_transform(S_candidate_query, np.eye(4)) @ candidate.points()
    pixels = projection.project(query.intrinsics, points)[:2]
    shown = np.flatnonzero(projection.in_front(points) & _inside(pixels, query.size[:, None]))
    zoom = query.working_focal / candidate.working_focal / points[2, shown]
    theirs = _unit(shifted(candidate.descriptors[shown], np.rint(np.log2(zoom)).astype(int)))
    own, (x, y) = query.pixels.astype(np.float32)[..., None], pixels[:, shown].astype(np.float32)
    near = (np.abs(own[0] - x) < radius) & (np.abs(own[1] - y) < radius)
    rows, columns = _best_pairs(_unit(query.descriptors) @ theirs.T * near)
    return np.array([rows, shown[columns]])


def overlaps(
    map_: Map, view: View, S_map_view: Similarities, allowed: Bool[np.ndarray, " keyframes"]
) -> tuple[Int[np.ndarray, " nearby"], Float[np.ndarray, " nearby"]]:
    """The allowed keyframes near a pose, best first, and the share of the view's points that each one shows.

    A point counts for less as the angle and the scale from which the two see it differ.
    """
    keyframes, S = map_.keyframes, map_.keyframes.S_map_keyframe
    focus = S_map_view @ [0, 0, view.typical_depth, 1]
    apart = S[:, :3, 2] * keyframes.typical_depths[:, None] + S[:, :3, 3] - focus[:3]
    distances = (apart**2).sum(1) + ((S[:, :3, 3] - S_map_view[:3, 3]) ** 2).sum(1)
    nearby = np.flatnonzero(
        allowed & (distances < (2 * view.typical_depth * similarity.scale(S_map_view)) ** 2)
    )
    nearby = nearby[np.argsort(distances[nearby], kind="stable")[:_NEARBY]]
    if not (len(nearby) and len(view.landmarks)):
        return nearby[:0], np.zeros(0)
    own = view.points()[:, np.linspace(0, len(view.landmarks) - 1, _SAMPLES).astype(int)]
    T = point_transform(S[nearby], S_map_view)
    points = (T @ own).swapaxes(0, 1)
    pixels = projection.project(keyframes.intrinsics[nearby].T[..., None], points)[:2]
    shown = projection.in_front(points) & _inside(pixels, keyframes.sizes[nearby].T[..., None])
    rays = (T[:, :3, :3] @ own[:3]).swapaxes(0, 1)
    change = ((points[:3] - rays) ** 2).sum(0) / np.sqrt((rays**2).sum(0) * (points[:3] ** 2).sum(0) + 1e-12)
    shares = (shown * np.exp(-2 * change)).mean(1)
    order = np.argsort(-shares, kind="stable")
    return nearby[order], shares[order]


def _inside(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.asarray(((pixels >= 0) & (pixels < size)).all(0))


def _unit(descriptors: np.ndarray) -> Float[np.ndarray, "n length"]:
    values = descriptors.astype(np.float32)
    return values / np.sqrt(np.einsum("ij,ij->i", values, values) + 1)[:, None]


def _best_pairs(similarities: Float[np.ndarray, "rows columns"]) -> Matches:
    if not similarities.size:
        return np.zeros((2, 0), int)
    rows, columns = np.arange(len(similarities)), similarities.argmax(1)
    best = similarities[rows, columns]
    good = (best > _LEAST_SIMILARITY) & (best >= similarities.max(0)[columns])
    similarities[rows, columns] = 0
    good &= 1 - best < _RATIO * (1 - similarities.max(1))
    return np.array([rows[good], columns[good]])
