"""Colours a map that was built from grey frames."""

from collections.abc import Callable

import numpy as np
from jaxtyping import UInt8

from jvo.mapping.map import Map, rows_of
from jvo.tracking.runtime.keyframes import colours_at

_PAINTED = 0.8  # A keyframe is not decoded if others have coloured this share of its shared landmarks.


def paint(map_: Map, image_of: Callable[[int], UInt8[np.ndarray, "height width 3"]]) -> None:
    """Sets the colours in place, from the latest visit's frames, which `image_of` is asked for in order."""
    seen, keyframes = map_.observations, map_.keyframes
    done = np.bincount(seen.landmarks, minlength=len(map_.landmarks.colours)) < 2
    for keyframe in np.flatnonzero(keyframes.visits == keyframes.visits.max(initial=0)).tolist():
        landmarks, pixels = seen.landmarks[rows := rows_of(seen, keyframe)], seen.image_pixels[rows]
        if done[landmarks].sum() < _PAINTED * len(landmarks):
            map_.landmarks.colours[landmarks] = colours_at(image_of(int(keyframes.frames[keyframe])), pixels)
            done[landmarks] = True
