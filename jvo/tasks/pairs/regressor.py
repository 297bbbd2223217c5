"""Networks that regress the motion from two stacked frames (Partsey et al., 2022)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.nn.layers import Features, GroupNorm, conv, dense
from jvo.nn.plugins import feature_maps, make_backbone
from jvo.nn.regnet import RegNetY
from jvo.nn.resnet import ResNet
from jvo.tasks.pairs.config import ModelConfig
from jvo.tasks.pairs.pair import Pair


class SmallCnn(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Features, training: bool) -> list[Features]:
        for index, (factor, size) in enumerate([(1, 5), (2, 3), (2, 3)]):
            x = nn.gelu(conv(factor * self.width, size, 2, use_bias=True, name=f"conv{index}")(x))
        return [x]


class Regressor(nn.Module):
    """An encoder, a compression to a few channels, and linear layers that also get the embeddings.

    With `intrinsics`, the last two channels of the frames are the rays' x / z and y / z.
    """

    config: ModelConfig
    outputs: int

    @nn.compact
    def __call__(self, frames: Features, pair: Pair, training: bool) -> Float[Array, "b outputs"]:
        config = self.config
        if config.backbone:
            x = feature_maps(make_backbone(config.backbone), frames, training)[-1]
        else:
            x = self._encoder()(frames, training)[-1]
        if config.compression:
            x = nn.relu(
                GroupNorm(1, name="compression_1")(conv(config.compression, 3, name="compression_0")(x))
            )
        if config.intrinsics:
            # A shift in pixels is an angle times the focal length. Layers learn such a product slowly, so
            # half of the channels are given it: they are scaled by the tangent of half the field of view.
            tangent = jnp.ptp(frames[:, :1, :, -2:-1], axis=2, keepdims=True) / 2
            x = x * jnp.where(jnp.arange(x.shape[-1]) % 2, tangent, 1)
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)  # Channels first, as the published weights expect.
        embeddings = []
        if config.collision_embedding and pair.collision is not None:
            embeddings.append(
                self._embed(
                    "collision", nn.one_hot(pair.collision.astype(int), 2), config.collision_embedding
                )
            )
        if config.action_embedding and pair.action is not None:
            embeddings.append(self._embed("action", pair.action, config.action_embedding))
        for index, features in enumerate((*config.hidden, self.outputs)):
            x = nn.Dropout(config.dropout, deterministic=not training)(nn.relu(x) if index else x)
            if index == 0 or config.embed_into == "all":
                x = jnp.concatenate([*embeddings, x], axis=-1)
            x = dense(x.shape[-1], features, name=f"fc_{index}_1")(x)
        return x.astype(jnp.float32)

    def _encoder(self) -> nn.Module:
        config = self.config
        if config.network == "cnn":
            return SmallCnn(config.width, name="encoder")
        if config.network == "regnety_016":
            return RegNetY(name="encoder")
        return ResNet(int(config.network.removeprefix("resnet")), config.width, config.groups, name="encoder")

    def _embed(self, name: str, counts: Float[Array, "b kinds"], size: int) -> Float[Array, "b size"]:
        """The sum of a row for each thing counted. As in the paper, the task keeps the table frozen."""
        table = self.param(f"{name}_embedding", nn.initializers.normal(1), (counts.shape[-1], size))
        return counts.astype(table.dtype) @ table
