"""Image quality, frame by frame. Images run from 0 to 1."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

SSIM_WINDOW = 11
_SSIM_SIGMA = 1.5
_MIN_SQUARED_ERROR = 1e-10  # So a perfect frame scores 100 dB, and a mean stays finite.

_Images = Float[Array, "*batch height width channels"]


def psnr(predicted: _Images, true: _Images) -> Float[Array, "*batch"]:
    return -10 * jnp.log10(jnp.maximum(jnp.mean((predicted - true) ** 2, (-1, -2, -3)), _MIN_SQUARED_ERROR))


def ssim(predicted: _Images, true: _Images) -> Float[Array, "*batch"]:
    """Wang et al. (2004), with a Gaussian window, over the places where the whole window fits."""
    down, across = (_window_matrix(size) for size in true.shape[-3:-1])

    def blur(x: _Images) -> Array:
        return jnp.einsum("ih,...hwc,jw->...cij", down, x, across, precision="highest")

    mean_p, mean_t = blur(predicted), blur(true)
    product, squares = mean_p * mean_t, mean_p**2 + mean_t**2
    covariance, variances = blur(predicted * true) - product, blur(predicted**2 + true**2) - squares
    similarity = (
        (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))
    )
    return similarity.mean((-1, -2, -3))


def _window_matrix(size: int) -> Float[np.ndarray, "places size"]:
    offsets = np.arange(size) - np.arange(SSIM_WINDOW // 2, size - SSIM_WINDOW // 2)[:, None]
    weights = np.exp(-((offsets / _SSIM_SIGMA) ** 2) / 2) * (np.abs(offsets) <= SSIM_WINDOW // 2)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
