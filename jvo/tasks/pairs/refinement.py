"""Starts the tracker's dense alignment from the network's motion, and keeps the result if it fits better."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from jvo.errors import UserError
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.motion import Vector, motion_of
from jvo.tasks.pairs.pair import FINE, OPTIONAL_INPUTS
from jvo.tracking import refine_motion
from jvo.training.task import Batch

_REDWOOD_OFFSET = -0.5  # That noise model repeats the even rows and columns.


def refine(config: PairsConfig, batch: Batch, guess: Vector) -> tuple[Vector, Bool[Array, " b"]]:
    """The better motion of each pair, and whether it is the refined one.

    It aligns the batch's fine frames if there are any, and else those that the network saw.
    """
    prefix, motion = FINE if f"{FINE}colour" in batch else "", motion_of(config)
    if missing := [name for name in ("depth", "intrinsics") if prefix + name not in batch]:
        raise UserError(f"task.refine needs {OPTIONAL_INPUTS[missing[0]]}, which the data lacks.")
    if (offset := config.depth_offset) is None:
        rendered = config.recordings is None and not (config.root or config.tfds or prefix)
        offset = _REDWOOD_OFFSET if rendered and config.rooms.sensor_noise else 0.0
    intrinsics, colour, depth = (batch[prefix + name] for name in ("intrinsics", "colour", "depth"))
    align = jax.vmap(functools.partial(refine_motion, depth_offset=offset))
    found = align(intrinsics, colour, depth, motion.to_pose(guess))
    better = found.misfit < found.guess_misfit  # Never true of a result that is not finite.
    return jnp.where(better[:, None], motion.to_vector(found.T_source_target), guess), better
