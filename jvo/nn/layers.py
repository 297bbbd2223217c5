"""Layers with PyTorch's padding and initial values, so that published recipes and weights carry over."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.nn.convolution import Conv
from jvo.nn.initialisers import TORCH_KERNEL, Initialiser, torch_uniform

Features = Float[Array, "batch height width channels"]

_BATCH_NORM_EPS = 1e-5


def conv(
    features: int,
    size: int,
    stride: int = 1,
    *,
    name: str,
    groups: int = 1,
    use_bias: bool = False,
    kernel_init: Initialiser = TORCH_KERNEL,
    bias_init: Initialiser = nn.initializers.zeros,
) -> nn.Conv:
    """Padded alike on both sides, which JAX's "SAME" is not at stride 2."""
    return Conv(
        features,
        (size, size),
        stride,
        (size - 1) // 2,
        feature_group_count=groups,
        use_bias=use_bias,
        kernel_init=kernel_init,
        bias_init=bias_init,
        name=name,
    )


def dense(inputs: int, features: int, *, name: str) -> nn.Dense:
    return nn.Dense(features, kernel_init=TORCH_KERNEL, bias_init=torch_uniform(inputs), name=name)


class BatchNorm(nn.Module):
    """Over the `valid` examples of all devices. It keeps the unbiased variance, where Flax's does not."""

    training: bool
    decay: float = 0.9  # Of the kept statistics in each step: one less PyTorch's momentum.
    scale_init: Initialiser = nn.initializers.ones

    @nn.compact
    def __call__(self, x: Features, valid: Bool[Array, " batch"] | None = None) -> Features:
        shape = x.shape[-1:]
        scale = self.param("scale", self.scale_init, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        kept_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        kept_var = self.variable("batch_stats", "var", jnp.ones, shape)
        wide, mean, var = x.astype(jnp.float32), kept_mean.value, kept_var.value
        if self.training:
            valid = jnp.ones_like(x, bool, shape=len(x)) if valid is None else valid
            sums = [jnp.where(valid[:, None], values.sum((1, 2)), 0).sum(0) for values in (wide, wide * wide)]
            count, total, squares = jax.lax.psum([valid.sum() * x.shape[1] * x.shape[2], *sums], "data")
            mean = total / count
            var = jnp.maximum(squares / count - mean * mean, 0)
            kept_mean.value += (1 - self.decay) * (mean - kept_mean.value)
            unbiased = var * count / jnp.maximum(count - 1, 1)
            kept_var.value += (1 - self.decay) * (unbiased - kept_var.value)
        gain = scale * jax.lax.rsqrt(var + _BATCH_NORM_EPS)
        return (wide * gain + (bias - mean * gain)).astype(x.dtype)

    @staticmethod
    def adding(bias: Any, mean: Any, var: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The parameters and statistics with which it only adds `bias` to inputs of these moments."""
        return {"scale": (var + _BATCH_NORM_EPS) ** 0.5, "bias": mean + bias}, {"mean": mean, "var": var}


class GroupNorm(nn.Module):
    """Flax's GroupNorm, from per-channel moments. Not reshaping the image makes it far faster on a CPU."""

    groups: int
    eps: float = 1e-5

    @nn.compact
    def __call__(self, x: Features) -> Features:
        batch, *_, channels = x.shape
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))

        def group_mean(values: Features) -> Float[Array, "batch 1 1 channels"]:
            by_group = values.mean((1, 2)).reshape(batch, self.groups, channels // self.groups).mean(-1)
            return jnp.repeat(by_group, channels // self.groups, axis=-1)[:, None, None]

        wide = x.astype(jnp.float32)
        mean = group_mean(wide)
        gain = scale * jax.lax.rsqrt(jnp.maximum(group_mean(wide * wide) - mean * mean, 0) + self.eps)
        return (wide * gain + (bias - mean * gain)).astype(x.dtype)
