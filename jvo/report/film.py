"""Sequences of small images, laid out as film strips or set side by side as an animation."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from jvo.report.page import Picture

Image = UInt8[np.ndarray, "height width channels"]  # Grey or RGB.
Animation = UInt8[np.ndarray, "frames height width 3"]
_CELL_PIXELS = 48
_GAP_PIXELS = 2


def grid(rows: Sequence[Sequence[Image | None]]) -> Picture:
    """Images of one size, enlarged if small. A `None`, or the end of a short row, is left white."""
    height, width = next(image.shape[:2] for row in rows for image in row if image is not None)
    zoom = max(1, _CELL_PIXELS // max(height, width))
    down, across = zoom * height + _GAP_PIXELS, zoom * width + _GAP_PIXELS
    canvas = np.full((len(rows), down, max(map(len, rows)), across, 3), 255, np.uint8)
    for line, row in enumerate(rows):
        for column, image in enumerate(row):
            if image is not None:
                canvas[line, :-_GAP_PIXELS, column, :-_GAP_PIXELS] = image.repeat(zoom, 0).repeat(zoom, 1)
    return canvas.reshape(len(rows) * down, -1, 3)


def strip(sequence: Sequence[Image] | np.ndarray, most: int = 16) -> list[Image | None]:
    """At most `most` frames, evenly spaced, with the first and the last."""
    places = np.linspace(0, len(sequence) - 1, min(most, len(sequence)))
    return [sequence[place] for place in np.rint(places).astype(int)]


def animate(sequences: Sequence[Sequence[Sequence[Image] | np.ndarray]]) -> Animation:
    """A grid of sequences, playing together. One that ends early holds its last frame."""
    length = max(len(sequence) for row in sequences for sequence in row)
    return np.stack(
        [
            grid([[film[min(time, len(film) - 1)] for film in row] for row in sequences])
            for time in range(length)
        ]
    )
