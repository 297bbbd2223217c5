"""A batch that the devices do not divide gets more rows, which count for nothing."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Int

from jvo.data.cursor import Cursor
from jvo.nn.layers import BatchNorm
from jvo.training.task import AXIS, Batch

PADDING = -1
Places = Int[np.ndarray, "hosts rows"]  # Of each row's example in the batch, or `PADDING`.


def lay_out(batch_size: int, accumulate: int, devices: int, hosts: int) -> Places | None:
    """None if no padding is needed. An example is in the same part of an accumulation on any devices."""
    if batch_size % (devices * accumulate) == 0:
        return None
    share, unit = Cursor(0, batch_size, hosts=hosts).share, devices // hosts * accumulate
    places, examples = np.full((hosts, share + -share % unit), PADDING), np.arange(batch_size)
    host, own = np.divmod(examples, share)
    places[host, own - own % accumulate + examples % accumulate] = examples
    return places


def padded(local_batch: Batch, places: Places | None, host: int) -> Batch:
    """The padding repeats an example, so that all that is computed from it is finite."""
    if places is None:
        return local_batch
    rows = places[host] - host * len(jax.tree.leaves(local_batch)[0])
    return jax.tree.map(lambda x: np.asarray(x)[rows.clip(0)], local_batch)


def unpadded(batch: Batch, places: Places | None) -> Batch:
    if places is None:
        return batch
    rows = np.argsort(places.ravel())[np.count_nonzero(places == PADDING) :]
    return jax.tree.map(lambda x: x[rows], batch)


def masked_mean(values: Array, valid: Bool[Array, " b"]) -> Array:
    """Over the real examples of all devices. `values` has a row for each example, or is one number."""
    values = jnp.asarray(values, jnp.float32)
    each = values.reshape(len(values), -1).mean(1) if values.ndim else values
    return jnp.divide(*jax.lax.psum((jnp.where(valid, each, 0).sum(), valid.sum()), AXIS))


def masked_batch_norm(real: Bool[Array, " b"]) -> contextlib.AbstractContextManager[None]:
    """Meanwhile, jvo's and Flax's BatchNorm over the devices take their statistics from the real examples.

    So no model has to hand a mask down to its layers.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module if context.method_name == "__call__" else None
        if isinstance(layer, BatchNorm):
            return _own_batch_norm(call, real, *args, **kwargs)
        if isinstance(layer, nn.BatchNorm) and layer.axis_name == AXIS:
            return _flax_batch_norm(layer, call, real, *args, **kwargs)
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def _real_rows(real: Bool[Array, " b"], x: Array) -> Bool[Array, " rows"]:
    """An example may have several, such as its frames. Rows that belong to no example all count."""
    each, others = divmod(len(x), len(real))
    return jnp.ones_like(real, shape=len(x)) if others else real.repeat(each)


def _own_batch_norm(call: Callable[..., Array], real: Array, x: Array, valid: Array | None = None) -> Array:
    return call(x, _real_rows(real, x) & (True if valid is None else valid))


def _flax_batch_norm(
    layer: nn.BatchNorm,
    call: Callable[..., Array],
    real: Array,
    x: Array,
    use_running_average: bool | None = None,
    *,
    mask: Array | None = None,
) -> Array:
    """Flax's own `mask` averages the devices' means, and so fails where a device has no real example."""
    if use_running_average or layer.use_running_average:
        return call(x, use_running_average, mask=mask)
    counted = jnp.expand_dims(_real_rows(real, x), range(1, x.ndim)) & (True if mask is None else mask)
    features = np.atleast_1d(layer.axis) % x.ndim
    others = tuple(axis for axis in range(x.ndim) if axis not in features)
    wide = jnp.where(counted, x, 0).astype(jnp.float32)
    sums = [y.sum(others) for y in (jnp.broadcast_to(counted, x.shape), wide, wide * wide)]
    count, total, squares = jax.lax.psum(sums, AXIS)
    mean = total / count
    var = jnp.maximum(squares / count - mean * mean, 0)
    for name, value in {"mean": mean, "var": var}.items():
        kept: Array = layer.get_variable("batch_stats", name)
        layer.put_variable("batch_stats", name, layer.momentum * kept + (1 - layer.momentum) * value)
    gain = layer.get_variable("params", "scale", 1) * jax.lax.rsqrt(var + layer.epsilon)
    shift = layer.get_variable("params", "bias", 0) - mean * gain
    return (x * jnp.expand_dims(gain, others) + jnp.expand_dims(shift, others)).astype(layer.dtype or x.dtype)
