"""Convolution as one matrix product, with a row for each patch of the input."""

import math

import jax.numpy as jnp
import numpy as np

from jvo.nn.kernels import Footprint, Images, Kernel, apart, by_tap, padded


def convolve(window: Footprint, x: Images, kernel: Kernel) -> Images:
    return _patches(window, x, kernel) @ kernel.reshape(-1, kernel.shape[-1])


def gradients(window: Footprint, x: Images, kernel: Kernel, cotangent: Images) -> tuple[Images, Kernel]:
    by_kernel = jnp.tensordot(_patches(window, x, kernel), cotangent, ((0, 1, 2),) * 2)
    return _input_gradient(window, x, kernel, cotangent), by_kernel.reshape(kernel.shape)


def _patches(window: Footprint, x: Images, kernel: Kernel) -> Images:
    """The pixels that each output reads, side by side in the channels."""
    x = padded(x, window.before, window.reach(kernel))
    return apart(lambda x: jnp.concatenate(by_tap(window, x, kernel.shape[:2]), axis=-1), x)


def _input_gradient(window: Footprint, x: Images, kernel: Kernel, cotangent: Images) -> Images:
    """At stride 2, each pixel of a 2x2 block meets taps of its own, so no product is taken with a zero."""
    stride, (height, width) = window.stride, x.shape[1:3]
    down, across = math.ceil(height / stride), math.ceil(width / stride)

    def at(place: tuple[int, ...]) -> Images:
        ahead, (row, column) = np.divmod(np.add(place, window.before), stride)
        taps = kernel[row::stride, column::stride][::-1, ::-1].mT
        if not taps.size:
            return jnp.zeros_like(cotangent, shape=(len(x), down, across, x.shape[-1]))
        before = tuple((np.array(taps.shape[:2]) - 1 - ahead).tolist())
        return convolve(Footprint(1, before, (down, across)), cotangent, taps)

    rows = [jnp.stack([at((row, column)) for column in range(stride)], 3) for row in range(stride)]
    return jnp.stack(rows, 2).reshape(len(x), stride * down, stride * across, -1)[:, :height, :width]
