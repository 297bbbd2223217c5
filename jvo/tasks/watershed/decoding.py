"""From the pixels above the energy cutoff to detections: components, votes, sizes and scores."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np
import scipy.ndimage
import scipy.spatial
from jaxtyping import Float, Int

from jvo.geometry import boxes
from jvo.tasks.watershed.config import PredictConfig
from jvo.tasks.watershed.pages import Detections

_LIKELIEST = 8  # Classes kept for each pixel. Any other has a probability under 1/9 there.


class Pixels(NamedTuple):
    """All that is kept of a page's maps. Tiles give theirs in any order, so no object is cut at a seam."""

    places: Int[np.ndarray, "n 2"]  # x and y.
    levels: Int[np.ndarray, " n"]
    energies: Float[np.ndarray, " n"]  # From 0 to 1.
    classes: Int[np.ndarray, "n likeliest"]  # Best first, and never the background.
    chances: Float[np.ndarray, "n likeliest"]
    sizes: Float[np.ndarray, "n _"]  # Height and width, or nothing for a network with no box head.


def above_cutoff(maps: Mapping[str, np.ndarray], cutoff: int, corner: tuple[int, int] = (0, 0)) -> Pixels:
    """`maps` are the network's outputs for one image, or for a part of it that starts at `corner`."""
    at = np.nonzero(maps["level"] > cutoff)
    count = len(at[0])
    chances = maps["classes"][at][:, 1:] if "classes" in maps else np.ones((count, 1), np.float32)
    order = np.argsort(-chances, axis=1, kind="stable")[:, :_LIKELIEST]
    return Pixels(
        places=(np.stack(at[::-1], 1) + corner).astype(np.int32),
        levels=maps["level"][at],
        energies=maps["energy"][at],
        classes=(order + 1).astype(np.uint16),
        chances=np.take_along_axis(chances, order, 1),
        sizes=maps["sizes"][at] if "sizes" in maps else np.zeros((count, 0), np.float32),
    )


def decode(pixels: Pixels, config: PredictConfig) -> Detections:
    """In the pixels of the maps, best first. With no sizes, a box is the extent of its region."""
    sized = pixels.sizes.shape[1] > 0
    owners = _components(pixels.places, config.min_pixels) if sized else _grown_cores(pixels, config)
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    if not len(order):
        return Detections(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
    pixels = Pixels._make(column[order] for column in pixels)
    _, starts, owners, counts = np.unique(owners[order], True, True, True)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, starts, dtype=float).T / counts).T

    classes = _majority(owners, pixels.classes[:, 0])
    chances = mean((pixels.chances * (pixels.classes == classes[owners, None])).sum(1))
    scores = np.maximum.reduceat(pixels.energies, starts) * chances
    if not sized:
        low, high = np.minimum.reduceat(pixels.places, starts), np.maximum.reduceat(pixels.places, starts)
        edges = np.concatenate([low - 0.5, high + 0.5], 1)
    else:
        reduce = {"max": scipy.ndimage.maximum, "mean": scipy.ndimage.mean, "median": scipy.ndimage.median}
        sizes = [reduce[config.box_size](pixels.sizes[:, k], owners, np.arange(len(starts))) for k in (1, 0)]
        edges = boxes.around(mean(pixels.places), np.stack(sizes, 1).clip(1))
    best = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= config.min_score)]
    return Detections(edges[best], classes[best], scores[best])


def _components(places: Int[np.ndarray, "n 2"], min_pixels: int) -> Int[np.ndarray, " n"]:
    """Each pixel's 8-connected component, or -1 where that is too small."""
    if not len(places):
        return np.zeros(0, np.int32)
    x, y = places.T
    mask = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
    mask[y, x] = 1
    owners = cv2.connectedComponents(mask, connectivity=8)[1][y, x].astype(np.int32)
    return np.where(np.bincount(owners)[owners] >= min_pixels, owners, -1)


def _grown_cores(pixels: Pixels, config: PredictConfig) -> Int[np.ndarray, " n"]:
    """Each pixel's nearest core within its own component, by city-block distance, or -1."""
    high, owners = np.flatnonzero(pixels.levels > config.core_cutoff), np.full(len(pixels.levels), -1)
    cores = _components(pixels.places[high], config.min_core_pixels)
    high, cores = high[cores >= 0], cores[cores >= 0]
    if not len(high):
        return owners
    # As a third coordinate, the component puts every other component's cores out of reach.
    reach = int(pixels.places.max(0).sum()) + 1
    points = np.column_stack([pixels.places, _components(pixels.places, 1) * (2.0 * reach)])
    order = np.lexsort(points[high].T)  # So that ties fall the same way for any tiling.
    distances, nearest = scipy.spatial.KDTree(points[high[order]]).query(
        points, p=1, distance_upper_bound=reach
    )
    found = np.isfinite(distances)
    owners[found] = cores[order][nearest[found]]
    return owners


def _majority(owners: Int[np.ndarray, " n"], votes: Int[np.ndarray, " n"]) -> Int[np.ndarray, " components"]:
    span = int(votes.max()) + 1
    pairs, counts = np.unique(owners * span + votes, return_counts=True)
    ranked = pairs[np.lexsort([-counts, pairs // span])]
    return ranked[np.unique(ranked // span, return_index=True)[1]] % span
