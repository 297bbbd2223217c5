"""The unit of a label's translation, and the scale that brings an estimate to it.

A unit is a whole number: `METRES`, `UNLABELLED`, or one above 0 for each map of a monocular path.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jvo.training.task import AXIS

METRES, UNLABELLED = 0, -1
UNSCALED = "unscaled"  # The key in the state of a model that has learned from no label in metres.
UNSCALED_NOTE = "this model has learned from monocular labels alone, so its lengths are not in metres."
_TINY = 1e-6  # A length that keeps the gradient finite where nothing moves.


def batch_scales(
    units: Int[Array, " b"],
    true_steps: Float[Array, "b steps 3"],
    steps: Float[Array, "b steps 3"],
    counted: Bool[Array, "b steps"],
) -> Float[Array, " b"]:
    """The factor on each example's `steps` that makes its unit's steps as long as the true ones, in sum.

    All examples of one path share a factor, on all devices. With one each, nothing would teach the model
    which steps are long and which are short. For labels in metres it is 1.
    """
    own = [(counted * jnp.sqrt(jnp.square(t).sum(-1) + _TINY**2)).sum(-1) for t in (true_steps, steps)]
    same = units[:, None] == jax.lax.all_gather(units, AXIS, tiled=True)
    true, estimated = ((same * jax.lax.all_gather(x, AXIS, tiled=True)).sum(1) + _TINY for x in own)
    return jnp.where(units > METRES, true / estimated, 1.0)


def path_scale(true_steps: Float[np.ndarray, "n 3"], steps: Float[np.ndarray, "n 3"]) -> float:
    """The same factor on the host, for the scores of one monocular path."""
    true, estimated = (np.linalg.norm(t, axis=-1).sum() for t in (true_steps, steps))
    return float(true / estimated) if estimated else 1.0
