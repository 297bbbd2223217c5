"""What can be put right in a recording's frames, and the recording with that done."""

import dataclasses
from typing import Annotated, Any, Self

import cv2
import numpy as np
from annotated_types import Interval, Len

from jvo.recordings.decoder import Decoder
from jvo.recordings.recording import Recording
from jvo.recordings.source import Stream

_Number = Annotated[float, Interval(ge=-2, le=2)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corrections:
    """Plain numbers, which a tracking result stores. Lengths are shares of the image's width."""

    swapped: bool = False  # The stored left images are the right camera's.
    right_delay: int = 0  # Frame n goes with right image n + delay.
    depth_delay: int = 0
    # A 3x3 homography, row by row, from the ray of a true right camera to that of the stored image.
    right_homography: Annotated[tuple[_Number, ...], Len(9, 9)] | None = None
    depth_shift: tuple[_Number, _Number] | None = None  # From where depth is stored to where it belongs.
    dot_width: Annotated[float, Interval(ge=0, le=0.25)] = 0.0  # Narrower bright spots are removed.

    def adding(self, **more: Any) -> Self:
        return dataclasses.replace(self, **more)


def corrected(recording: Recording, corrections: Corrections) -> Recording:
    """The same frames with these corrections, and no earlier ones."""
    decoder = recording._decoder
    fields = {field.name: getattr(decoder, field.name) for field in dataclasses.fields(Decoder)}
    return dataclasses.replace(recording, _decoder=_CorrectingDecoder(**fields, corrections=corrections))


def without_dots(image: np.ndarray, width_px: int) -> np.ndarray:
    """A morphological opening: it keeps edges and all that is dark, or wider than the dots."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width_px | 1,) * 2)
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, disc)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class _CorrectingDecoder(Decoder):
    """A frame whose partner lies past an end of the recording gets a blank one."""

    corrections: Corrections

    def image(self, index: int, channels: int) -> np.ndarray:
        return self._clean(self._picture(self._streams[0], self.left_view, index, channels))

    def right(self, index: int, channels: int) -> np.ndarray:
        fix, (width, height) = self.corrections, self.size
        if index + fix.right_delay not in range(len(self.source.stamps)):
            return np.zeros((height, width, channels), np.uint8)
        image = self._clean(
            self._picture(self._streams[-1], self.right_view, index + fix.right_delay, channels)
        )
        if fix.right_homography is None or self.right_view is None:
            return image
        K = self.right_view.pinhole.matrix
        to_stored = K @ np.reshape(fix.right_homography, (3, 3)) @ np.linalg.inv(K)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(image, to_stored, self.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def depth(self, index: int) -> np.ndarray:
        fix, (width, height) = self.corrections, self.size
        if index + fix.depth_delay not in range(len(self.source.stamps)):
            return np.zeros((height, width), np.float32)
        depth = super().depth(index + fix.depth_delay)
        if fix.depth_shift is None:
            return depth
        shift = np.column_stack([np.eye(2), np.multiply(fix.depth_shift, width)])
        return cv2.warpAffine(depth, shift, self.size, flags=cv2.INTER_NEAREST)

    @property
    def _streams(self) -> list[Stream]:
        """From left to right."""
        streams = [stream for stream in (self.source.images, self.source.rights) if stream is not None]
        return streams[::-1] if self.corrections.swapped else streams

    def _clean(self, image: np.ndarray) -> np.ndarray:
        width_px = round(self.corrections.dot_width * self.size[0])
        return without_dots(image, width_px) if width_px else image
