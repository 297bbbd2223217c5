"""Convolution with about a quarter of the multiplications (Lavin and Gray, 2016).

Along one axis, a tile of 4 outputs from a kernel of r taps is the transpose of a product of polynomials, so
its values at 4 + r - 1 points fix it. At those points the convolution is one matrix product over channels.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.nn.kernels import Footprint, Images, Kernel, apart, every, padded

_TILE = 4
# By taps; the last point is infinity. These round about a quarter as much as the usual 0, 1, -1, 2, -2.
_POINTS = {3: (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2), 4: (1 / 4, -2 / 5, 2 / 3, -1, 3 / 2, -2)}

_AtPoints = Float[Array, "points tiles channels"]
_Pair = tuple[int, ...]  # Rows, and columns.


def suits(window: Footprint, x: Images, kernel: Kernel) -> bool:
    """With few channels the images' transforms cost more than they save, and with few tiles the kernel's."""
    channels = min(kernel.shape[2] * window.stride**2, kernel.shape[3])
    tiles = len(x) * math.prod(math.ceil(length / _TILE) for length in window.size)
    return math.ceil(len(kernel) / window.stride) in _POINTS and 16 <= channels <= 3 * tiles


def convolve(window: Footprint, x: Images, kernel: Kernel) -> Images:
    if window.stride == 2:
        return convolve(Footprint(1, (0, 0), window.size), *_folded(window, x, kernel))
    windows = _windows(x, len(kernel), window.before, window.size)
    return _from_points(windows @ _kernel_at_points(kernel), len(kernel), window.size)


def gradients(window: Footprint, x: Images, kernel: Kernel, cotangent: Images) -> tuple[Images, Kernel]:
    """Both are convolutions with the cotangent, so they share its transform."""
    if window.stride == 2:
        folded, unfold = jax.vjp(functools.partial(_folded, window), x, kernel)
        return unfold(gradients(Footprint(1, (0, 0), window.size), *folded, cotangent))
    taps, size = len(kernel), x.shape[1:3]
    windows = _windows(cotangent, taps, tuple(taps - 1 - low for low in window.before), size)
    turned = _kernel_at_points(kernel[::-1, ::-1].mT)
    products = jnp.einsum("pto,pti->poi", windows, _to_points(_evaluation(taps, _TILE), x, (0, 0), size))
    by_tap = jnp.tensordot(_on_both_axes(taps).T, products, 1).mT.reshape(kernel.shape)
    return _from_points(windows @ turned, taps, size), by_tap[::-1, ::-1]


def _folded(window: Footprint, x: Images, kernel: Kernel) -> tuple[Images, Kernel]:
    """The same convolution at stride 1, with each 2x2 block of pixels and of taps moved into the channels."""
    taps, outputs = math.ceil(len(kernel) / 2), kernel.shape[-1]
    down, across = (length + taps - 1 for length in window.size)
    x = padded(x, window.before, (2 * down, 2 * across)).reshape(len(x), down, 2, across, -1)
    kernel = jnp.pad(kernel, [(0, len(kernel) % 2)] * 2 + [(0, 0)] * 2)
    return (
        apart(lambda x: x.swapaxes(2, 3), x).reshape(len(x), down, across, -1),
        kernel.reshape(taps, 2, taps, -1, outputs).swapaxes(1, 2).reshape(taps, taps, -1, outputs),
    )


def _evaluation(taps: int, coefficients: int) -> Float[np.ndarray, "points coefficients"]:
    finite = np.array(_POINTS[taps])[:, None] ** np.arange(coefficients)
    return np.vstack([finite, np.eye(coefficients)[-1]])


def _on_both_axes(taps: int) -> Float[np.ndarray, "points taps"]:
    return np.kron(_evaluation(taps, taps), _evaluation(taps, taps)).astype(np.float32)


def _kernel_at_points(kernel: Kernel) -> Float[Array, "points inputs outputs"]:
    return jnp.tensordot(_on_both_axes(len(kernel)), kernel.reshape(-1, *kernel.shape[2:]), 1)


def _windows(x: Images, taps: int, before: _Pair, size: _Pair) -> _AtPoints:
    return _to_points(np.linalg.inv(_evaluation(taps, _TILE + taps - 1)).T, x, before, size)


def _to_points(matrix: np.ndarray, x: Images, before: _Pair, size: _Pair) -> _AtPoints:
    points, span = matrix.shape
    down, across = (math.ceil(length / _TILE) for length in size)
    whole = tuple((tiles - 1) * _TILE + span for tiles in (down, across))

    def along_rows(x: Images) -> Float[Array, "batch down points width channels"]:
        return _mix(matrix, [every(x, 1, start, _TILE, down) for start in range(span)], 2)

    def along_columns(x: Array) -> Float[Array, "points points rows across channels"]:
        return _mix(matrix, [every(x, 2, start, _TILE, across).swapaxes(0, 1) for start in range(span)], 1)

    x = apart(along_rows, padded(x, before, whole)).reshape(-1, points, whole[1], x.shape[-1])
    return apart(along_columns, x).reshape(points**2, -1, x.shape[-1])


def _from_points(values: _AtPoints, taps: int, size: _Pair) -> Images:
    matrix, points, channels = _evaluation(taps, _TILE).T, _TILE + taps - 1, values.shape[-1]
    down, across = (math.ceil(length / _TILE) for length in size)
    x = values.reshape(points, points, -1, across, channels)
    x = apart(lambda x: _mix(matrix, [x[:, point] for point in range(points)], 3), x)
    x = x.reshape(points, -1, across * _TILE, channels)
    x = apart(lambda x: _mix(matrix, list(x[:, :, : size[1]]), 1), x)
    return x.reshape(-1, down * _TILE, size[1], channels)[:, : size[0]]


def _mix(matrix: np.ndarray, parts: list[Array], axis: int) -> Array:
    """`matrix` times the stacked parts, along a new `axis`. Written as a sum, it compiles to one loop."""
    columns = matrix.T.astype(np.float32).reshape(*matrix.T.shape, *[1] * (parts[0].ndim - axis))
    return functools.reduce(
        jnp.add, (jnp.expand_dims(x, axis) * c for x, c in zip(parts, columns, strict=True))
    )
