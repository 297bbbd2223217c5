"""Makes one landmark of those that several passes gave to the same point."""

import numpy as np
import scipy.sparse.csgraph
from jaxtyping import Int

from jvo.mapping.map import Map, take


def merge_landmarks(map_: Map, pairs: Int[np.ndarray, "2 pairs"]) -> Map:
    """Of each group, the landmark with the surest depth takes all observations, one from each keyframe.

    Landmarks that nothing sees are dropped.
    """
    landmarks, seen, count = map_.landmarks, map_.observations, len(map_.landmarks.anchors)
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    _, groups = scipy.sparse.csgraph.connected_components(graph, directed=False)
    order = np.lexsort((-landmarks.points_anchor[:, 3] / (landmarks.deviations + 1e-30), groups))
    best = order[np.unique(groups[order], return_index=True)[1]]
    rows = np.sort(np.unique(seen.keyframes * count + groups[seen.landmarks], return_index=True)[1])
    kept, numbers = np.unique(groups[seen.landmarks[rows]], return_inverse=True)
    return map_._replace(
        landmarks=take(landmarks, best[kept]), observations=take(seen, rows)._replace(landmarks=numbers)
    )
