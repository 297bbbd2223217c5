"""Networks that regress the motion from two stacked frames (Partsey et al., 2022)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jvo.nn.layers import Features, GroupNorm, conv, dense
from jvo.nn.resnet import ResNet
from jvo.recordings.rendered.robot import ACTIONS
from jvo.tasks.pairs.config import ModelConfig


class SmallCnn(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        for index, (factor, size) in enumerate([(1, 5), (2, 3), (2, 3)]):
            x = nn.gelu(conv(factor * self.width, size, 2, use_bias=True, name=f"conv{index}")(x))
        return x


class Regressor(nn.Module):
    """An encoder, a compression to a few channels, and linear layers that each also get the action."""

    config: ModelConfig
    outputs: int

    @nn.compact
    def __call__(
        self, frames: Features, action: Int[Array, " b"] | None, training: bool
    ) -> Float[Array, "b outputs"]:
        config = self.config
        if config.network == "cnn":
            x = SmallCnn(config.width, name="encoder")(frames)
        else:
            x = ResNet(width=config.width, groups=config.groups, name="encoder")(frames)
        x = nn.relu(GroupNorm(1, name="compression_norm")(conv(config.compression, 3, name="compression")(x)))
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)  # Channels first, as the published weights expect.
        embeddings = []
        if action is not None and config.action_embedding:
            table = self.param(
                "action_embedding", nn.initializers.normal(1), (ACTIONS, config.action_embedding)
            )
            # The paper's table keeps its random values: it only has to tell the actions apart.
            embeddings.append(jax.lax.stop_gradient(table)[action])
        for index, features in enumerate((*config.hidden, self.outputs)):
            x = nn.Dropout(config.dropout, deterministic=not training)(nn.relu(x))
            x = jnp.concatenate([*embeddings, x], axis=-1)
            x = dense(x.shape[-1], features, name=f"linear{index}")(x)
        return x.astype(jnp.float32)
