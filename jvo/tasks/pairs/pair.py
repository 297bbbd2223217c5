"""A pair as the pure functions see it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.errors import UserError
from jvo.geometry.rigid import Pose
from jvo.tasks.pairs.config import PairsConfig

# The inputs that a model may do without, as a message describes them.
OPTIONAL_INPUTS = {
    "depth": "depth images",
    "intrinsics": "a calibration (a calib.txt, or a field of view)",
    "action": "actions (an actions.txt, with no frame skipped)",
    "collision": "collision flags",
}
FINE = "fine_"  # Leads the keys of a batch's frames at the recording's own size, which refinement aligns.


class Pair(NamedTuple):
    """The axis of length 2 holds the source and then the target. Batched pairs have one more in front."""

    colour: Float[Array, "*batch 2 height width channels"]  # In [0, 1].
    depth: Float[Array, "*batch 2 height width"] | None = None  # Metres; 0 is no reading.
    intrinsics: Float[Array, "*batch 4"] | None = None
    action: Float[Array, "*batch 3"] | None = None  # How often each action was taken.
    collision: Bool[Array, "*batch"] | None = None
    T_source_target: Pose | None = None  # The label. The model never gets it.
    unit: Int[Array, "*batch"] | None = None  # Of the label, unless all are in metres.


def model_inputs(config: PairsConfig, available: Collection[str]) -> frozenset[str]:
    """The optional inputs that the model cannot do without, and those `available` that it has a use for."""
    model, inputs, regressor = config.model, config.inputs, config.model.network != "matcher"
    needed = {
        "depth": inputs.bins or inputs.colour in ("none", "masked_grey"),
        "intrinsics": model.warps or model.intrinsics,
        "action": inputs.crop,
        "collision": regressor and model.collision_embedding,
    }
    useful = {"depth": True, "action": model.warps or model.action_embedding}
    return frozenset(name for name in needed if needed[name] or (name in available and useful.get(name)))


def geometry_inputs(wanted: bool) -> frozenset[str]:
    """What it takes to compare two frames by warping, as refinement and the self-supervised loss do."""
    return frozenset(["depth", "intrinsics"] if wanted else [])


def to_pair(batch: Mapping[str, Array], inputs: Collection[str]) -> Pair:
    """`inputs` are those that the model was made with. The label is left out."""
    if missing := [name for name in inputs if name not in batch]:
        raise UserError(f"this model was trained with {OPTIONAL_INPUTS[missing[0]]}, which the data lacks.")
    return Pair(
        colour=jnp.asarray(batch["colour"]) / 255,
        depth=jnp.asarray(batch["depth"]) if "depth" in inputs else None,
        intrinsics=batch.get("intrinsics"),
        action=jnp.asarray(batch["action"], jnp.float32) if "action" in batch else None,
        collision=batch.get("collision"),
    )
