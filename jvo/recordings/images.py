"""Decoding image files, with one clear error for a damaged file and nothing else on standard error."""

import contextlib
import dataclasses
import io
import re
import struct
import tokenize
import zlib
from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import numpy as np
import simplejpeg

from jvo.errors import UserError
from jvo.files import read_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pnm")
DEPTH_SUFFIXES = (".png", ".npy", ".tif", ".tiff", ".pgm")
MAX_PIXELS = 2**27  # Four times an 8K frame.
_MAX_BYTES = 2**30
# Webcams pad their frames by a few bytes, and some phones write an odd header. The pixels are whole.
_HARMLESS_IN_JPEG = re.compile(r"\b\d\d? extraneous bytes|Invalid SOS parameters")
_TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_ORIENTATION = 0x0100, 0x0101, 0x0112
_PNM_SIZE = re.compile(rb"P[1-6]" + 2 * rb"(?:\s|#.*+)++(\d{1,18})")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PIXELS = {
    **{name: ("u1", count) for count, name in enumerate(("gray", "ya8", "rgb24", "rgba"), 1)},
    **{name: (">u2", count) for count, name in enumerate(("gray16be", "ya16be", "rgb48be", "rgba64be"), 1)},
}
_idle_png_codecs: list[av.VideoCodecContext] = []  # One that is used again keeps its buffers.

# OpenCV logs each file that it cannot decode, and `decode_image` reports those itself.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclasses.dataclass(frozen=True)
class ImageFiles:
    """A stream with a file, or None, for each frame."""

    folder: Path
    names: Sequence[str | None]

    def name(self, index: int) -> str:
        return str(self.folder / (self.names[index] or ""))

    def read(self, index: int, *, grey: bool = False) -> np.ndarray | None:
        if (name := self.names[index]) is None:
            return None
        path = self.folder / name
        return decode_image(read_image_file(path), str(path), grey=grey)


def read_image_file(path: Path) -> bytes:
    return read_bytes(path, limit_bytes=_MAX_BYTES)


def decode_image(data: bytes, origin: str, *, grey: bool = False, upright: bool = True) -> np.ndarray:
    """(height, width, channels) in the stored type, red first. The content decides the format."""
    try:
        if data.startswith(b"\xff\xd8"):
            return _decode_jpeg(data, grey, upright)
        if data.startswith(b"\x93NUMPY"):
            return _decode_array(data)
        return _decode_png(data) if data.startswith(_PNG_SIGNATURE) else _decode_with_opencv(data)
    except ValueError as error:
        raise UserError(f"{origin}: cannot be decoded ({error}). Replace or remove this image.") from error


def _check_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}, and the limit is {MAX_PIXELS:,} pixels")


def _decode_jpeg(data: bytes, grey: bool, upright: bool) -> np.ndarray:
    height, width, colourspace, _ = simplejpeg.decode_jpeg_header(data)
    _check_size(width, height)
    wanted = "GRAY" if grey or colourspace == "Gray" else "RGB"
    try:
        image = simplejpeg.decode_jpeg(data, wanted)
    except ValueError as error:
        if not _HARMLESS_IN_JPEG.search(str(error)):
            raise
        image = simplejpeg.decode_jpeg(data, wanted, strict=False)
    orientation = _exif_orientation(data) if upright else 1
    if orientation in (2, 4, 5, 7):  # Mirrored, as some front cameras store it.
        image = np.ascontiguousarray(image[:, ::-1])
    return turn_upright(image, {3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}.get(orientation, 0))


def turn_upright(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Turns an image anticlockwise."""
    return np.ascontiguousarray(np.rot90(image, quarter_turns)) if quarter_turns % 4 else image


def _exif_orientation(jpeg: bytes) -> int:
    """The turn that a viewer, and OpenCV's `imread` in a calibration script, gives a phone's photograph."""
    start = jpeg.find(b"Exif\0\0", 0, 256)
    return 0 if start < 0 else _tiff_numbers(memoryview(jpeg)[start + 6 :]).get(_TIFF_ORIENTATION, 0)


def _tiff_numbers(tiff: memoryview) -> dict[int, int]:
    """By tag, the entries of the first directory, each read as one whole number."""
    order, numbers = "<" if tiff[:2] == b"II" else ">", dict[int, int]()
    with contextlib.suppress(struct.error):  # Broken metadata does not spoil the pixels.
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        for entry in range(struct.unpack_from(order + "H", tiff, directory)[0]):
            tag, kind, _, value = struct.unpack_from(order + "HHI4s", tiff, directory + 2 + 12 * entry)
            numbers.setdefault(tag, struct.unpack_from(order + ("I" if kind == 4 else "H"), value)[0])
    return numbers


def _decode_png(data: bytes) -> np.ndarray:
    """FFmpeg's decoder is about 1.5 times as fast as OpenCV's libpng, and prints nothing."""
    packet = av.Packet(_checked_png(data))
    packet.is_keyframe = True  # Or FFmpeg adds the image to the one before, as in a PNG video.
    try:
        codec = _idle_png_codecs.pop()
    except IndexError:
        codec = av.CodecContext.create("png", "r")
        codec.thread_count, codec.options = 1, {"discard_damaged_percentage": "0"}
    try:
        (frame,) = codec.decode(packet)
    except av.FFmpegError as error:
        raise ValueError("its compressed pixels are damaged") from error
    _idle_png_codecs.append(codec)
    if frame.format.name not in _PNG_PIXELS:  # A palette, or one bit a pixel.
        frame = frame.reformat(format="rgb24" if frame.format.has_palette else "gray")
    dtype, channels = _PNG_PIXELS[frame.format.name]
    rows = np.frombuffer(memoryview(frame.planes[0]), dtype).reshape(
        frame.height, -1
    )  # Padded at their ends.
    pixels = rows[:, : frame.width * channels].reshape(frame.height, frame.width, channels)
    return (pixels[..., :1] if channels == 2 else pixels).astype(dtype.lstrip(">"), order="C")


def _checked_png(data: bytes) -> bytes:
    """Only the chunks that hold pixels, so that damage to those is noticed and damage to others is not."""
    view, chunks, start, kind = memoryview(data), [], len(_PNG_SIGNATURE), b""
    while kind != b"IEND":
        end = start + 12 + int.from_bytes(view[start : start + 4])
        if end > len(data):
            raise ValueError("the file is cut short")
        kind = data[start + 4 : start + 8]
        if kind in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            if zlib.crc32(view[start + 4 : end - 4]) != int.from_bytes(view[end - 4 : end]):
                raise ValueError("a checksum is wrong")
            chunks.append(view[start:end])
        start = end
    _check_size(int.from_bytes(data[16:20]), int.from_bytes(data[20:24]))
    if len(_PNG_SIGNATURE) + sum(map(len, chunks)) == len(data):
        return data
    return b"".join([_PNG_SIGNATURE, *chunks])


def _stated_size(data: bytes) -> tuple[int, int] | None:
    """From the header of a TIFF, BMP or PNM file. OpenCV tells it only after decoding that many pixels."""
    if data.startswith((b"II*\0", b"MM\0*")):
        tags = _tiff_numbers(memoryview(data))
        return tags.get(_TIFF_WIDTH, 1), tags.get(_TIFF_HEIGHT, 1)
    if data.startswith(b"BM") and len(data) > 26 and data[14] >= 40:  # The oldest header has shorter fields.
        width, height = struct.unpack_from("<ii", data, 18)
        return width, abs(height)
    found = _PNM_SIZE.match(data)
    return (int(found[1]), int(found[2])) if found else None


def _decode_with_opencv(data: bytes) -> np.ndarray:
    if size := _stated_size(data):
        _check_size(*size)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if data else None
    except cv2.error:
        image = None
    if image is None:
        raise ValueError("it is damaged, or is not an image" if data else "the file is empty")
    _check_size(image.shape[1], image.shape[0])
    if image.ndim == 2:
        return image[..., None]
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _decode_array(data: bytes) -> np.ndarray:
    file, npy = io.BytesIO(data), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, fortran_order, dtype = read_header(file)
    except (tokenize.TokenError, SyntaxError, TypeError, LookupError, RecursionError, MemoryError) as error:
        raise ValueError("its header is damaged") from error  # NumPy parses it as Python.
    plane = [length for length in shape if length != 1]
    if dtype.kind not in "fiu" or len(plane) != 2:
        raise ValueError(f"it holds {dtype} of shape {shape}, not one number for each pixel")
    _check_size(plane[1], plane[0])
    values = np.frombuffer(data, dtype, plane[0] * plane[1], file.tell())
    values = values.reshape(plane, order="F" if fortran_order else "C")
    return values.astype(dtype.newbyteorder("="), order="C")[..., None]
