"""The pixels of `sensor_msgs/Image` and `sensor_msgs/CompressedImage`."""

import struct
from typing import Any

import cv2
import numpy as np

from jvo.errors import UserError
from jvo.recordings.media.images import decode_image

# Each encoding's type, channels and conversion to red first.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, None)),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", 1, None)),
    "32fc1": ("f4", 1, None),
    "64fc1": ("f8", 1, None),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{
        f"{name}{bits}": (f"u{bits // 8}", channels, conversion)
        for bits in (8, 16)
        for name, channels, conversion in (
            ("rgb", 3, None),
            ("rgba", 4, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            ("bayer_rggb", 1, cv2.COLOR_BayerRGGB2RGB),
            ("bayer_bggr", 1, cv2.COLOR_BayerBGGR2RGB),
            ("bayer_grbg", 1, cv2.COLOR_BayerGRBG2RGB),
            ("bayer_gbrg", 1, cv2.COLOR_BayerGBRG2RGB),
        )
    },
}
_DEPTH_HEADER = struct.Struct("<iff")  # A format number, and the two constants that quantise inverse depth.


def encoding_of(message: Any) -> str:
    return (message.encoding if hasattr(message, "encoding") else message.format).lower()


def message_size(message: Any, origin: str) -> tuple[int, int]:
    """Width and height."""
    if hasattr(message, "width"):
        return message.width, message.height
    height, width, _ = message_pixels(message, origin, grey=True).shape
    return width, height


def message_pixels(message: Any, origin: str, *, grey: bool) -> np.ndarray:
    """(height, width, channels) in the stored type, red first."""
    encoding = encoding_of(message)
    if "compresseddepth" in encoding:
        return _compressed_depth(message.data.tobytes(), encoding, origin)
    if not hasattr(message, "encoding"):
        pixels = decode_image(message.data.tobytes(), origin, grey=grey and "bayer" not in encoding)
        # The format starts with the raw encoding, and image_transport compresses a mosaic as it is.
        raw = encoding.partition(";")[0].strip()
        is_mosaic = raw.startswith("bayer") and raw in _ENCODINGS and pixels.shape[2] == 1
        return cv2.cvtColor(pixels, _ENCODINGS[raw][2]) if is_mosaic else pixels  # type: ignore[arg-type]
    if encoding not in _ENCODINGS:
        raise UserError(f"{origin}: the encoding '{encoding}' is not supported. Convert it to mono8 or rgb8.")
    kind, channels, conversion = _ENCODINGS[encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    row_bytes = message.width * channels * dtype.itemsize
    if not 0 < message.height * row_bytes <= message.height * message.step == len(message.data):
        raise UserError(
            f"{origin}: its {len(message.data)} bytes are not {message.width}x{message.height} pixels of "
            f"{encoding}. Leave this frame out with --start or --stop."
        )
    rows = message.data.reshape(message.height, message.step)[:, :row_bytes]  # Rows may be padded.
    pixels = rows.view(dtype).astype(kind, order="C").reshape(message.height, message.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _compressed_depth(data: bytes, encoding: str, origin: str) -> np.ndarray:
    if "rvl" in encoding:
        raise UserError(f"{origin}: RVL compression is not supported. Republish the depth as raw or as PNG.")
    stored = decode_image(data[_DEPTH_HEADER.size :], origin)
    if not encoding.startswith("32fc1"):
        return stored
    _, scale, offset = _DEPTH_HEADER.unpack_from(data)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(stored > 0, np.float32(scale) / (stored - np.float32(offset)), np.float32(0))
