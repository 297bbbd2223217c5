"""A pair as the pure functions see it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jvo.errors import UserError
from jvo.geometry.rigid import Pose

# The inputs that a model may do without, and what a recording needs in order to have each.
OPTIONAL_INPUTS = {
    "depth": "depth images",
    "intrinsics": "a calibration (--calib or --fov)",
    "action": "an actions.txt, with no frame skipped",
}


class Pair(NamedTuple):
    """The axis of length 2 holds the source and then the target. Batched pairs have one more in front."""

    colour: Float[Array, "*batch 2 height width 3"]  # In [0, 1].
    depth: Float[Array, "*batch 2 height width"] | None  # Metres; 0 is no reading.
    intrinsics: Float[Array, "*batch 4"] | None
    action: Int[Array, "*batch"] | None
    T_source_target: Pose | None = None  # The label. The model never gets it.


def to_pair(batch: Mapping[str, Array], inputs: Collection[str]) -> Pair:
    """Takes from a batch the optional `inputs` that the model was made for, and no others."""
    if missing := [name for name in inputs if name not in batch]:
        raise UserError(f"this model was trained with {OPTIONAL_INPUTS[missing[0]]}, which the data lacks.")
    optional = {name: jnp.asarray(batch[name]) if name in inputs else None for name in OPTIONAL_INPUTS}
    return Pair(colour=jnp.asarray(batch["colour"]) / 255, **optional)
