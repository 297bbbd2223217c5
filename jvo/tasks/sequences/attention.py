"""The parts in which steps attend to each other. None attends to padding."""

import math
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jvo.errors import UserError
from jvo.nn.initialisers import TORCH_KERNEL, torch_uniform
from jvo.tasks.sequences.config import ModelConfig
from jvo.tasks.sequences.layers import Steps, Style, Valid

_ATTENTION_DROPOUT = 0.65


class _Part(nn.Module):
    config: ModelConfig
    style: Style


class Attention(_Part):
    """PyTorch's MultiheadAttention."""

    dropout: float = _ATTENTION_DROPOUT

    @nn.compact
    def __call__(self, query: Steps, key: Steps, value: Steps, valid: Valid) -> Steps:
        width, heads = query.shape[-1], self.config.heads
        if width % heads:
            raise UserError(
                f"attention over {width} features cannot have {heads} heads. Change task.model.heads, or "
                "task.model.hidden."
            )
        kernel = self.param("in_proj_weight", nn.initializers.xavier_uniform(), (width, 3 * width))
        bias = self.param("in_proj_bias", nn.initializers.zeros, (3 * width,))
        q, k, v = (
            (x @ part + shift).reshape(*valid.shape, heads, -1).swapaxes(1, 2)
            for x, part, shift in zip(
                (query, key, value), jnp.split(kernel, 3, axis=1), jnp.split(bias, 3), strict=True
            )
        )
        mixed = self.style.drop(_weights(q, k, valid[:, None, None]), self.dropout) @ v
        mixed = mixed.swapaxes(1, 2).reshape(query.shape)
        return nn.Dense(width, kernel_init=TORCH_KERNEL, name="out_proj")(mixed)


class Stack(_Part):
    """Three self-attentions: plain, each with a normalised skip, or with extra maps on query and key."""

    kind: Literal["attention", "skipped_attention", "weighted_attention"]

    @nn.compact
    def __call__(self, x: Steps, valid: Valid) -> Steps:
        for number in (1, 2, 3):
            query = key = x = self.style.regularise(x) if number > 1 else x
            if self.kind == "weighted_attention":
                query, key = (self._mapped(x, f"{role}{number}") for role in ("query", "key"))
            y = Attention(self.config, self.style, name=f"attend{number}")(query, key, x, valid)
            x = _normalise(x + y, f"norm{number}") if self.kind == "skipped_attention" else y
        return x

    def _mapped(self, x: Steps, name: str) -> Steps:
        linear = nn.Dense(x.shape[-1], use_bias=False, kernel_init=TORCH_KERNEL, name=name)
        return self.style.regularise(linear(x))


class TransformerLayer(_Part):
    """PyTorch's post-norm encoder layer or, given another stream, a decoder layer."""

    feed_forward: int
    dropout: float

    @nn.compact
    def __call__(self, x: Steps, valid: Valid, other: Steps | None = None, other_keys: bool = False) -> Steps:
        style, norms = self.style, iter(("norm1", "norm2", "norm3"))

        def attend(query: Steps, memory: Steps, name: str) -> Steps:
            return Attention(self.config, style, self.dropout, name=name)(query, memory, memory, valid)

        def add(x: Steps, y: Steps) -> Steps:
            return _normalise(x + style.drop(y, self.dropout), next(norms))

        x = add(x, attend(x, x, "self_attn"))
        if other is not None:
            query, memory = (x, other) if other_keys else (other, x)
            x = add(x, attend(query, memory, "multihead_attn"))
        y = style.drop(nn.relu(style.linear(x, self.feed_forward, "linear1")), self.dropout)
        return add(x, style.linear(y, x.shape[-1], "linear2"))


class Transformer(_Part):
    @nn.compact
    def __call__(self, x: Steps, valid: Valid) -> Steps:
        for index in range(3):
            layer = TransformerLayer(self.config, self.style, self.config.scaled(2048), 0.5, name=str(index))
            x = layer(x, valid)
        return x


class TwoStreams(_Part):
    """Features for the steps and for the poses in the first frame. The first attend with the second."""

    @nn.compact
    def __call__(self, x: Steps, valid: Valid) -> tuple[Steps, Steps]:
        config, style, kind = self.config, self.style, self.config.parts.global_output
        global_keys = kind.endswith("global_keys")
        if kind.startswith("transformer"):
            encoder, decoder = (
                TransformerLayer(config, style, x.shape[-1], _ATTENTION_DROPOUT, name=name)
                for name in ("global_encoder", "relative_decoder")
            )
            whole = encoder(x, valid)
            return decoder(x, valid, whole, global_keys), whole

        def attend(query: Steps, memory: Steps, name: str) -> Steps:
            return Attention(config, style, name=name)(query, memory, memory, valid)

        whole, steps = attend(x, x, "attend_global"), style.regularise(attend(x, x, "attend_relative"))
        query, memory = (steps, whole) if global_keys else (whole, steps)
        steps = style.regularise(attend(query, memory, "attend2"))
        return attend(steps, steps, "attend3"), whole


class Snail(_Part):
    """Causal attention with one head, appended to its input (Mishra et al., 2018)."""

    key_width: int
    value_width: int

    @nn.compact
    def __call__(self, x: Steps) -> Steps:
        query, key = (self.style.linear(x, self.key_width, f"{role}_layer") for role in ("query", "key"))
        weights = _weights(query, key, jnp.tri(x.shape[1], dtype=bool))
        return jnp.concatenate([x, weights @ self.style.linear(x, self.value_width, "value_layer")], axis=-1)


class SnailBlocks(_Part):
    """Three of those, with gated causal convolutions between them."""

    @nn.compact
    def __call__(self, x: Steps) -> Steps:
        config, style = self.config, self.style
        for index, width in enumerate((192, 768, 1536)):
            if index:
                x = style.drop(self._convolve(x, f"mod{2 * index - 1}"), 0.5)
            snail = Snail(
                config, style, config.scaled(2 * width), config.scaled(width), name=f"mod{2 * index}"
            )
            x = style.drop(snail(x), 0.5)
        width, uniform = 2 * config.hidden_width, torch_uniform(x.shape[-1])
        return nn.Conv(width, (1,), kernel_init=TORCH_KERNEL, bias_init=uniform, name="out_layer")(x)

    def _convolve(self, x: Steps, name: str) -> Steps:
        for block, dilation in enumerate((1, 2, 4)):
            value, gate = (
                nn.Conv(
                    self.config.scaled(128),
                    (2,),
                    padding="CAUSAL",
                    kernel_dilation=dilation,
                    kernel_init=TORCH_KERNEL,
                    bias_init=torch_uniform(2 * x.shape[-1]),
                    name=f"{name}_block{block}_conv{number}",
                )(x)
                for number in (1, 2)
            )
            x = jnp.concatenate([x, jnp.tanh(value) * nn.sigmoid(gate)], axis=-1)
        return x


def add_positions(x: Steps) -> Steps:
    """Sines on the even features and cosines on the odd ones (Vaswani et al., 2017)."""
    steps, width = x.shape[1:]
    features = np.arange(width)
    phases = np.arange(steps)[:, None] * 10000.0 ** (-2 * (features // 2) / width)
    return x + jnp.asarray(np.where(features % 2, np.cos(phases), np.sin(phases)), x.dtype)


def _weights(
    query: Float[Array, "*batch steps width"],
    key: Float[Array, "*batch steps width"],
    seen: Bool[Array, "..."],
) -> Float[Array, "*batch steps steps"]:
    return nn.softmax(jnp.where(seen, query @ key.mT / math.sqrt(key.shape[-1]), -jnp.inf))


def _normalise(x: Steps, name: str) -> Steps:
    return nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=name)(x)
