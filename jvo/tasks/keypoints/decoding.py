"""From maps to points, on the host. Places are in cells, and finer than a cell."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from jvo.tasks.keypoints.skeleton import Skeleton

Maps = Float[np.ndarray, "height width channels"]
_CANDIDATES = 8  # Peaks of one landmark that the limb decoder weighs.
_LIMB_SAMPLES = np.linspace(0, 1, 10)[:, None]
_MIN_LIMB_VALUE, _MIN_LIMB_SHARE = 0.1, 0.8


class Peaks(NamedTuple):
    points: Float[np.ndarray, "landmarks 2"]
    heights: Float[np.ndarray, " landmarks"]
    found: Bool[np.ndarray, " landmarks"]


def unmirror_heatmaps(maps: Maps, skeleton: Skeleton) -> Maps:
    """The heatmaps of an image, from those of its mirror image."""
    return maps[:, ::-1][..., list(skeleton.mirror)]


def unmirror_limbs(maps: Maps, skeleton: Skeleton, fallback: Maps) -> Maps:
    """The same for limbs. One whose mirror image is no limb of the skeleton comes from `fallback`."""
    index, sign = skeleton.mirrored_limbs
    by_limb = maps[:, ::-1].reshape(*maps.shape[:2], len(index), -1)[:, :, index]
    if by_limb.shape[-1] == 2:
        by_limb = by_limb * (sign[:, None] * [-1, 1]).astype(maps.dtype)
    return np.where(sign[:, None] != 0, by_limb, fallback.reshape(by_limb.shape)).reshape(maps.shape)


def peak_mask(heatmaps: Maps, threshold: float, blur: float) -> Bool[np.ndarray, "height width channels"]:
    """The cells above their four neighbours once blurred. Of two equal cells, the first is the peak."""
    smooth = ndimage.gaussian_filter(heatmaps, (blur, blur, 0), mode="nearest")
    edged = np.pad(smooth, ((1, 1), (1, 1), (0, 0)), constant_values=-np.inf)
    above_earlier = smooth > np.maximum(edged[:-2, 1:-1], edged[1:-1, :-2])
    return above_earlier & (smooth >= np.maximum(edged[2:, 1:-1], edged[1:-1, 2:])) & (smooth >= threshold)


def highest_peaks(heatmaps: Maps, is_peak: np.ndarray, sigma: float) -> Peaks:
    """Each landmark's highest peak. `sigma` is that of the targets, in cells."""
    height, width, count = heatmaps.shape
    best = np.where(is_peak, heatmaps, -np.inf).reshape(height * width, count).argmax(0)
    (y, x), channel = np.divmod(best, width), np.arange(count)
    shifts = [
        _summit(heatmaps[y, :, channel], x, sigma),
        _summit(heatmaps[:, x, channel].T, y, sigma),
    ]
    return Peaks(
        np.stack([x + shifts[0], y + shifts[1]], -1), heatmaps[y, x, channel], is_peak[y, x, channel]
    )


def best_linked(
    heatmaps: Maps, is_peak: np.ndarray, limb_maps: Maps, skeleton: Skeleton, image_height: float
) -> Bool[np.ndarray, "height width channels"]:
    """Keeps the peak of each landmark that most limbs lead to (Cao et al., 2017), and then the highest."""
    candidates = []
    for channel in range(heatmaps.shape[2]):
        y, x = np.nonzero(is_peak[..., channel])
        candidates.append(np.stack([x, y], -1)[np.argsort(-heatmaps[y, x, channel])[:_CANDIDATES]])
    links = [np.zeros(len(places), int) for places in candidates]
    fields = limb_maps.reshape(*limb_maps.shape[:2], len(skeleton.limbs), -1)
    for limb, (a, b) in enumerate(skeleton.limbs):
        scores = _link_scores(candidates[a], candidates[b], fields[:, :, limb], image_height)
        while scores.max(initial=0) > 0:
            i, j = np.unravel_index(scores.argmax(), scores.shape)
            links[a][i] += 1
            links[b][j] += 1
            scores[i], scores[:, j] = 0, 0
    kept = np.zeros_like(is_peak)
    for channel, (places, counts) in enumerate(zip(candidates, links, strict=True)):
        if len(places):
            x, y = places[counts.argmax()]
            kept[y, x, channel] = True
    return kept


def _link_scores(starts: np.ndarray, ends: np.ndarray, field: Maps, image_height: float) -> np.ndarray:
    """For each start and end, how well the field supports a limb between them, or 0."""
    spans = (ends - starts[:, None])[:, :, None]
    x, y = np.moveaxis(np.round(starts[:, None, None] + _LIMB_SAMPLES * spans).astype(int), -1, 0)
    lengths = np.linalg.norm(spans, axis=-1).clip(1e-6)
    values = (field[y, x] * spans).sum(-1) / lengths if field.shape[2] == 2 else field[y, x, 0]
    scores = values.mean(-1) + np.minimum(0, image_height / (2 * lengths[..., 0]) - 1)
    return np.where((values > _MIN_LIMB_VALUE).mean(-1) > _MIN_LIMB_SHARE, scores, 0)


def _summit(lines: Float[np.ndarray, "n cells"], at: np.ndarray, sigma: float) -> Float[np.ndarray, " n"]:
    """How far a Gaussian's top is from the cell `at` of each line.

    Its logarithm is a parabola, which three cells fix. At an edge, or where a neighbour has fallen to
    nothing, the known width stands in for the third.
    """
    padded = np.pad(lines, ((0, 0), (1, 1)))
    values = np.take_along_axis(padded, at[:, None] + np.arange(3), 1).T
    before, here, after = np.log(values.clip(1e-3))
    usable = values[[0, 2]] > 1e-3
    from_three = (after - before) / (2 * (2 * here - before - after).clip(1e-6))
    from_two = np.sign(after - before) * (0.5 + sigma**2 * (np.maximum(before, after) - here))
    return np.where(usable.all(0), from_three, from_two).clip(-1, 1)
