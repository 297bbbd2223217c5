"""Goal-conditioned behavioural cloning: the paper's baseline, which acts with no prediction and no plan."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jvo.tasks.prediction.binding import take
from jvo.tasks.prediction.codec import Encoder
from jvo.tasks.prediction.config import ModelConfig
from jvo.tasks.prediction.layers import mlp
from jvo.tree import batch_apply


class Cloning(nn.Module):
    """It shares no weight with the predictor that it is trained beside."""

    config: ModelConfig
    actions: int

    @nn.compact
    def __call__(
        self, frames: Float[Array, "batch time *frame"], end: Int[Array, " batch"], training: bool = False
    ) -> Float[Array, "batch time-1 actions"]:
        """What to do at each frame but the last, to get to the frame at `end`."""
        encoder = Encoder(self.config, name="encoder")
        encodings = batch_apply(lambda x: encoder(x, training)[0], frames)
        now = encodings[:, :-1]
        goal = jnp.broadcast_to(take(encodings, end[:, None]), now.shape)
        return mlp(self.config, self.actions, "policy")(now, goal)
