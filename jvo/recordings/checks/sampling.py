"""The few frames that a check looks at."""

import contextlib
import math
from collections.abc import Callable

import cv2
import numpy as np
from jaxtyping import Float32

from jvo.errors import UserError
from jvo.recordings.checks.corrections import Corrections, corrected
from jvo.recordings.checks.matching import Grey
from jvo.recordings.recording import Recording

_MOST_PIXELS = 600_000  # As the tracker shrinks frames, so that a pixel here is one of its pixels.


class Sampler:
    """Reads one sensor at a time, by a frame's number in the whole recording.

    What lies past an end or cannot be decoded is blank: a damaged file is reported when its turn comes.
    """

    def __init__(self, recording: Recording, corrections: Corrections, count: int = 5) -> None:
        self.recording, self.corrections = recording, corrections
        self._decoder = corrected(recording, corrections)._decoder
        places = (np.arange(count) + 0.5) / count * len(recording)
        self.numbers = [recording.numbers[place] for place in np.unique(places.astype(int))]
        factor = math.ceil(math.sqrt(math.prod(self._decoder.size) / _MOST_PIXELS))
        self.width, self.height = (max(side // factor, 1) for side in self._decoder.size)

    def image(self, number: int) -> Grey:
        return self._read(number, lambda: self._decoder.image(number, 1), np.uint8, cv2.INTER_AREA)

    def right(self, number: int) -> Grey:
        return self._read(number, lambda: self._decoder.right(number, 1), np.uint8, cv2.INTER_AREA)

    def depth(self, number: int) -> Float32[np.ndarray, "height width"]:
        return self._read(number, lambda: self._decoder.depth(number), np.float32, cv2.INTER_NEAREST_EXACT)

    def _read(self, number: int, decode: Callable[[], np.ndarray], dtype: type, shrinking: int) -> np.ndarray:
        if 0 <= number < len(self._decoder.source.stamps):
            with contextlib.suppress(UserError):
                return cv2.resize(decode(), (self.width, self.height), interpolation=shrinking)
        return np.zeros((self.height, self.width), dtype)
