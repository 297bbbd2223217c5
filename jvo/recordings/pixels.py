"""From pixels as they are stored to 8-bit images and depth in metres."""

import cv2
import numpy as np
from jaxtyping import Float32, UInt8

_CONVERSIONS = {
    (1, 3): cv2.COLOR_GRAY2RGB,
    (3, 1): cv2.COLOR_RGB2GRAY,
    (4, 1): cv2.COLOR_RGBA2GRAY,
    (4, 3): cv2.COLOR_RGBA2RGB,
}


def white_level(stored: np.ndarray) -> float:
    """The least usual full scale that holds every pixel: cameras put 10, 12 or 14 bits in 16-bit files."""
    brightest = float(np.max(stored[..., :3], where=np.isfinite(stored[..., :3]), initial=0))
    if stored.dtype.kind == "f" and brightest <= 1:
        return 1.0
    return next((2.0**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest)


def to_bytes(stored: np.ndarray, channels: int, white: float) -> UInt8[np.ndarray, "height width channels"]:
    """`white` is the recording's full scale. A frame that exceeds it is scaled by its own, never clipped."""
    image = stored
    if stored.dtype != np.uint8:
        gain = np.float32(255 / max(white, white_level(stored)))
        image = (np.nan_to_num(stored * gain).clip(0, 255) + 0.5).astype(np.uint8)
    if image.shape[2] != channels:
        image = cv2.cvtColor(image, _CONVERSIONS[image.shape[2], channels])
    return image.reshape(*stored.shape[:2], channels)


def to_metres(stored: np.ndarray, units_per_metre: float) -> Float32[np.ndarray, "height width"]:
    """Every spelling of "no reading" becomes 0: NaN, infinity, a negative number, a saturated integer."""
    if stored.dtype == np.uint16:
        _, stored = cv2.threshold(stored, 65534, 0, cv2.THRESH_TOZERO_INV)
        return np.multiply(stored, np.float32(1 / units_per_metre), dtype=np.float32)
    with np.errstate(over="ignore"):
        depth = np.multiply(stored, 1 / units_per_metre, dtype=np.float32)
    depth[~(np.isfinite(depth) & (depth > 0))] = 0
    return depth
