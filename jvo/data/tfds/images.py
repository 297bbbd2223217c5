"""Photos in a data set's `image` feature. jvo's own decoder reads them, so that no pixel changes."""

import dataclasses
import io
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from jvo.data.tfds.records import Record
from jvo.recordings.media.images import decode_image, read_image_file
from jvo.recordings.media.pixels import to_bytes

_JPEG_START = b"\xff\xd8"


@dataclasses.dataclass(frozen=True)
class StoredImage:
    record: Record  # Of examples whose `image` is left undecoded.
    origin: str  # For a message.
    channels: int | None = None  # By default, those that it has.

    def __call__(self) -> np.ndarray:
        pixels = decode_image(self.record.read()["image"], self.origin, upright=False)
        return to_bytes(pixels, self.channels, 255) if self.channels else pixels


def record_of(source: object) -> Record | None:
    return source.record if isinstance(source, StoredImage) else None


def encoded(pixels: UInt8[np.ndarray, "height width channels"], file: Path | None) -> io.BytesIO:
    """Their `file` as it is, if that is a JPEG of just these pixels, or else a PNG, which is far larger."""
    if file and (data := read_image_file(file)).startswith(_JPEG_START):
        stored = decode_image(data, str(file), upright=False)
        if np.array_equal(to_bytes(stored, pixels.shape[2], 255), pixels):
            return io.BytesIO(data)
    return io.BytesIO(cv2.imencode(".png", pixels[..., ::-1])[1].tobytes())
