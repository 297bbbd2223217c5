"""From the pixels above the energy cutoff to detections: components, votes, sizes and scores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
import scipy.spatial
from jaxtyping import Array, Float, Int

from jvo.geometry import boxes
from jvo.tasks.watershed.config import PredictConfig
from jvo.tasks.watershed.pages import Detections

_LIKELIEST = 8  # Classes kept for each pixel. Any other has a probability under 1/9 there.
_PIXELS_AT_ONCE = 2**14


class Pixels(NamedTuple):
    """All that is kept of a page's maps. Tiles give theirs in any order, so no object is cut at a seam."""

    places: Int[np.ndarray, "n 2"]  # x and y.
    levels: Int[np.ndarray, " n"]
    energies: Float[np.ndarray, " n"]  # From 0 to 1.
    classes: Int[np.ndarray, "n likeliest"]  # Best first, and never the background.
    chances: Float[np.ndarray, "n likeliest"]
    sizes: Float[np.ndarray, "n _"]  # Height and width, or nothing for a network with no box head.


def above_cutoff(
    outputs: Mapping[str, Any], member: int, core: tuple[slice, slice], cutoff: int, corner: tuple[int, int]
) -> Pixels:
    """From the network's `outputs` for a tile at `corner` of the page, in its `core` rows and columns.

    They stay on the device, where the classes of a large tile take hundreds of megabytes. Only the map of
    levels comes to the host, and then what is kept of the pixels above the cutoff.
    """
    level = np.asarray(outputs["level"])[0, :, :, member]
    places = np.argwhere(level[core] > cutoff) + [span.start for span in core]
    size = min(level.size, _PIXELS_AT_ONCE)  # One shape for any number, so that it compiles once.
    groups = np.pad(places, ((0, size - len(places) % size), (0, 0))).astype(np.int32).reshape(-1, size, 2)
    parts = jax.device_get([_at_pixels(outputs, member, group) for group in groups])
    columns = (np.concatenate(column)[: len(places)] for column in zip(*parts, strict=True))
    return Pixels((places[:, ::-1] + corner).astype(np.int32), level[*places.T], *columns)


@jax.jit
def _at_pixels(outputs: Mapping[str, Array], member: int, places: Int[Array, "n 2"]) -> tuple[Array, ...]:
    """The energies, classes, chances and sizes at these rows and columns."""
    at, count = {name: x[0, *places.T, member] for name, x in outputs.items()}, len(places)
    chances = at["classes"][:, 1:] if "classes" in at else jnp.ones((count, 1))
    chances, order = jax.lax.top_k(chances, min(_LIKELIEST, chances.shape[1]))
    return at["energy"], (order + 1).astype(jnp.uint16), chances, at.get("sizes", jnp.zeros((count, 0)))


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
