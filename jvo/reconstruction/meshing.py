"""The surface of a signed distance field, by scikit-image's marching cubes on one piece at a time."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Float32, Int, UInt8
from skimage.measure import marching_cubes

from jvo.reconstruction.tsdf import BLOCK, COLOUR, DISTANCE, TRUNCATION, VIEWS, WEIGHT, Volume

_PIECE = 4  # Blocks along an edge.


class Mesh(NamedTuple):
    points: Float[np.ndarray, "points 3"]
    colours: UInt8[np.ndarray, "points 3"]
    triangles: Int[np.ndarray, "triangles 3"]  # Anticlockwise, as the cameras see them.


_EMPTY = Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.uint8), np.zeros((0, 3), int))


def extract_mesh(volume: Volume, min_views: int) -> Mesh:
    """Of the voxels that so many views have measured."""
    firsts = np.unique(np.array(list(volume.rows), int).reshape(-1, 3) // _PIECE, axis=0) * _PIECE
    pieces, count, side = [_EMPTY], 0, _PIECE * BLOCK + 1  # Pieces share their faces.
    for first in firsts:
        points, colours, triangles = _piece(volume.cube(first, _PIECE + 1)[:, :side, :side, :side], min_views)
        pieces.append(Mesh(points + BLOCK * first, colours, triangles + count))
        count += len(points)
    points, colours, triangles = map(np.concatenate, zip(*pieces, strict=True))
    points, kept, merged = np.unique(points, axis=0, return_index=True, return_inverse=True)
    return Mesh(volume.voxel * points, colours[kept], merged.ravel()[triangles])


def _piece(sums: Float32[np.ndarray, "6 side side side"], min_views: int) -> Mesh:
    known = sums[VIEWS] >= min_views
    distances = np.divide(sums[DISTANCE], sums[WEIGHT], out=np.ones_like(sums[WEIGHT]), where=known)
    if not distances.min() < 0 < distances.max():
        return _EMPTY
    points, triangles, *_ = marching_cubes(distances, 0.0, allow_degenerate=False)
    below, above = tuple(np.floor(points).astype(int).T), tuple(np.ceil(points).astype(int).T)
    # The sign also changes at the rim of what was measured, and by a jump beside what hides a surface.
    real = known[below] & known[above] & (np.abs(distances[below] - distances[above]) < TRUNCATION)
    used, triangles = np.unique(triangles[real[triangles].all(1)], return_inverse=True)
    return Mesh(points[used], _colours(sums, points[used]), triangles.reshape(-1, 3))


def _colours(
    sums: Float32[np.ndarray, "6 side side side"], points: Float[np.ndarray, "n 3"]
) -> UInt8[np.ndarray, "n 3"]:
    """Between those of the two voxels whose edge each point lies on."""
    share = (points % 1).max(1)
    blend = (1 - share) * sums[:, *np.floor(points).astype(int).T] + share * sums[
        :, *np.ceil(points).astype(int).T
    ]
    return np.rint(blend[COLOUR] / blend[WEIGHT]).astype(np.uint8).T
