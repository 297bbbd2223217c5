"""The small networks that the predictors are made of. All take any leading axes."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.nn.layers import GroupNorm
from jvo.tasks.prediction.config import ModelConfig

Vectors = Float[Array, "*batch size"]
_GROUPS = 8


def linear(size: int, name: str) -> nn.Dense:
    return nn.Dense(size, kernel_init=nn.initializers.xavier_normal(), name=name)


def leaky_relu(x: Array) -> Array:
    return nn.leaky_relu(x, 0.2)


class MLP(nn.Module):
    """Its inputs are joined on their last axis."""

    size: int
    width: int
    layers: int  # The normalised ones.

    @nn.compact
    def __call__(self, *inputs: Vectors) -> Vectors:
        joined = jnp.concatenate(inputs, -1)
        x = leaky_relu(linear(self.width, "input")(joined.reshape(-1, joined.shape[-1])))
        for index in range(self.layers):
            x = linear(self.width, f"hidden{index}")(x)
            x = leaky_relu(GroupNorm(_GROUPS, name=f"norm{index}")(x[:, None, None])[:, 0, 0])
        return linear(self.size, "output")(x).reshape(*joined.shape[:-1], self.size)


def mlp(config: ModelConfig, size: int, name: str | None = None) -> MLP:
    return MLP(size, config.mlp_width, config.mlp_layers, name=name)


def lstm_state_size(config: ModelConfig) -> int:
    return 2 * config.lstm_layers * config.lstm_width


class LSTM(nn.Module):
    """One step of stacked layers. The state is one vector: each layer's h, then its c."""

    config: ModelConfig
    size: int

    @nn.compact
    def __call__(self, state: Vectors, *inputs: Vectors) -> tuple[Vectors, Vectors]:
        width, parts = self.config.lstm_width, jnp.split(state, 2 * self.config.lstm_layers, -1)
        x, new_parts = linear(width, "input")(jnp.concatenate(inputs, -1)), []
        for index, (h, c) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            gates = linear(4 * width, f"gates{index}")(jnp.concatenate([x, h], -1))
            write, forget, value, show = jnp.split(gates, 4, -1)
            c = nn.sigmoid(forget + 1) * c + nn.sigmoid(write) * jnp.tanh(value)
            x = nn.sigmoid(show) * jnp.tanh(c)
            new_parts += [x, c]
        return jnp.concatenate(new_parts, -1), linear(self.size, "output")(x)


class TemporalEncoder(nn.Module):
    """Three convolutions of kernel 3 over time, on encodings with their time appended. Padding is unseen."""

    size: int
    width: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch time in"], real: Bool[Array, "batch time"]
    ) -> Float[Array, "batch time size"]:
        times = jnp.linspace(0, 1, x.shape[1], dtype=x.dtype)
        x = jnp.concatenate([x, jnp.broadcast_to(times[:, None], (*x.shape[:2], 1))], -1)
        for index, size in enumerate((self.width, self.width, self.size)):
            x = jnp.pad((leaky_relu(x) if index else x) * real[..., None], ((0, 0), (1, 1), (0, 0)))
            x = linear(size, f"conv{index}")(jnp.concatenate([x[:, :-2], x[:, 1:-1], x[:, 2:]], -1))
        return x
