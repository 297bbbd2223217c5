"""Generated score pages: staves, glyphs of six classes, and stems and noise that have no label."""

import functools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from jvo.geometry import boxes
from jvo.tasks.watershed.config import ScoresConfig
from jvo.tasks.watershed.pages import Image, Labels, Masks, Page, as_masks, make_objects


class _Kind(NamedTuple):
    share: float
    heights: tuple[int, int]  # The least and the greatest, in pixels.
    aspect: float  # Width over height.


_KINDS = {
    "filled_head": _Kind(0.36, (6, 10), 1.3),
    "hollow_head": _Kind(0.2, (7, 11), 1.3),
    "sharp": _Kind(0.15, (13, 20), 0.55),
    "flat": _Kind(0.12, (13, 20), 0.47),
    "rest": _Kind(0.1, (11, 18), 0.55),
    "cross": _Kind(0.07, (7, 12), 1.0),
}
CLASSES = tuple(_KINDS)
MIN_DISTANCE = 9  # Between centres.
_SPLITS = ("train", "val", "test")
_FINE = 8  # Glyphs are drawn this many times as large, for smooth edges.
_STROKES: dict[str, list[list[tuple[float, float]]]] = {  # In a unit square.
    "sharp": [[(0.3, 0.05), (0.3, 1)], [(0.7, 0), (0.7, 0.95)], [(0, 0.4), (1, 0.27)], [(0, 0.73), (1, 0.6)]],
    "flat": [[(0, 0), (0, 1), (0.85, 0.72), (1, 0.58), (0.6, 0.5), (0, 0.62)]],
    "rest": [[(0.2, 0), (1, 0.28), (0.2, 0.48), (0.9, 0.74), (0, 0.76), (0.4, 1)]],
    "cross": [[(0, 0), (1, 1)], [(0, 1), (1, 0)]],
}


def draw_scores(config: ScoresConfig) -> Labels:
    """8 to 20 glyphs for each 96 x 96 pixels."""

    def page(split: str, index: int) -> Page:
        seed = (config.seed, _SPLITS.index(split), index)
        count = round(np.random.default_rng([*seed, 2]).integers(8, 21) * (config.side / 96) ** 2)
        return score_page(f"{split}-{index:05}", seed, (config.side, config.side), count)

    return Labels(CLASSES, {name: [page(name, i) for i in range(getattr(config, name))] for name in _SPLITS})


def score_page(name: str, seed: tuple[int, ...], size: tuple[int, int], count: int) -> Page:
    """A page of `count` glyphs, or as many as fit. Its pixels are drawn when they are read."""
    spans, classes = _place(np.random.default_rng([*seed, 0]), size, count)

    def masks() -> Masks:
        return as_masks([_glyph(k, *boxes.sizes(span)) > 0.3 for k, span in zip(classes, spans, strict=True)])

    objects = make_objects(spans - 0.5, classes)
    return Page(name, size, objects, functools.partial(_paint, seed, size, spans, classes), masks)


def _place(
    rng: np.random.Generator, size: tuple[int, int], count: int
) -> tuple[Int[np.ndarray, "n 4"], Int[np.ndarray, " n"]]:
    """Spans of pixels, with their ends left out. A third of the glyphs are tried right beside another."""
    kinds, tries = list(_KINDS.values()), 20 * count
    classes = rng.choice(len(kinds), tries, p=[kind.share for kind in kinds])
    low, high, aspect = np.array([(*kind.heights, kind.aspect) for kind in kinds])[classes].T
    heights = rng.integers(low, high + 1)
    extents = np.stack([np.round(heights * aspect * rng.uniform(0.9, 1.1, tries)).clip(6), heights], 1)
    corners = np.floor(rng.random((tries, 2)) * (size - extents + 1))
    spans, kept = np.zeros((count, 4)), list[int]()
    for attempt in range(tries):
        if len(kept) == count:
            break
        placed, corner = spans[: len(kept)], corners[attempt]
        if kept and rng.random() < 1 / 3:
            corner = placed[-1, [2, 1]] + np.array([0, rng.integers(-4, 5)])
        span = np.concatenate([corner, corner + extents[attempt]])
        apart = np.hypot(*(boxes.centres(placed) - boxes.centres(span)).T) >= MIN_DISTANCE
        clear = boxes.sizes(boxes.intersect(placed, span)).min(-1) <= 1
        if span.min() >= 0 and (span[2:] <= size).all() and (apart & clear).all():
            spans[len(kept)] = span
            kept.append(attempt)
    return spans[: len(kept)].astype(int), classes[kept] + 1


def _paint(seed: tuple[int, ...], size: tuple[int, int], spans: np.ndarray, classes: np.ndarray) -> Image:
    rng, (width, height) = np.random.default_rng([*seed, 1]), size
    ink, top = np.zeros((height, width), np.float32), int(rng.integers(16))
    while top < height:
        gap = int(rng.integers(6, 9))
        ink[top : top + 5 * gap : gap] = rng.uniform(0.5, 0.9)
        top += 4 * gap + int(rng.integers(14, 40))
    for (left, top, right, bottom), kind in zip(spans, classes, strict=True):
        if CLASSES[kind - 1].endswith("head") and rng.random() < 0.6:
            middle, length = (top + bottom) // 2, int(rng.integers(14, 24))
            up = rng.random() < 0.5
            rows = slice(max(middle - length, 0), middle) if up else slice(middle, middle + length)
            ink[rows, right - 1 if up else left] = 0.9
        under = ink[top:bottom, left:right]
        np.maximum(under, rng.uniform(0.8, 1) * _glyph(kind, right - left, bottom - top), out=under)
    noise = rng.standard_normal(ink.shape, np.float32) * np.float32(rng.uniform(2, 12))
    paper = np.float32(rng.uniform(235, 255))
    return (paper * (1 - ink) + noise).clip(0, 255).astype(np.uint8)[..., None]


@functools.cache
def _glyph(kind: int, width: int, height: int) -> Float[np.ndarray, "height width"]:
    """The share of each pixel that ink covers. The ink reaches all four sides."""
    name, extent = CLASSES[kind - 1], np.array([width, height]) * _FINE
    canvas, pen = np.zeros(extent[::-1], np.uint8), round(1.4 * _FINE)
    if name in _STROKES:
        lines = [
            np.round(np.array(line) * (extent - pen) + pen / 2).astype(np.int32) for line in _STROKES[name]
        ]
        cv2.polylines(canvas, lines, False, [255], pen)
    else:
        centre = (extent // 2).tolist()
        cv2.ellipse(canvas, centre, centre, 0, 0, 360, [255], cv2.FILLED)
        if name == "hollow_head":
            cv2.ellipse(
                canvas, centre, (extent * (0.36, 0.24)).astype(int).tolist(), -25, 0, 360, [0], cv2.FILLED
            )
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA) / np.float32(255)
