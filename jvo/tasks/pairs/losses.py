"""The errors of an estimate, for each example: as losses and as the reported metrics."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from jvo.geometry.rigid import Pose, full_precision, invert
from jvo.labels.units import UNLABELLED, batch_scales
from jvo.nn.plugins import user_loss
from jvo.tasks.pairs.cells import rigid_flow
from jvo.tasks.pairs.config import LossConfig
from jvo.tasks.pairs.consistency import consistency
from jvo.tasks.pairs.matcher import Match
from jvo.tasks.pairs.model import Estimate
from jvo.tasks.pairs.motion import Motion, Vector
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.sources.index import ACTION_NAMES
from jvo.training.task import WEIGHT

_Terms = dict[str, Float[Array, " b"]]
_PENALTIES: dict[str, tuple[Callable[[Array], Array], ...]] = {  # On location, and on orientation.
    "square": (jnp.square, jnp.square),
    "cosine": (jnp.square, lambda angle: 2 * jnp.sin(angle / 2) ** 2),  # 1 - cos, without its rounding.
    "huber": (optax.huber_loss, optax.huber_loss),
    "absolute": (jnp.abs, jnp.abs),
}


def motion_errors(motion: Motion, estimate: Vector, label: Vector) -> _Terms:
    """Metres summed over the axes, and radians."""
    return {
        "translation_mae": jnp.abs(estimate - label)[..., :3].sum(-1),
        "rotation_mae": jnp.linalg.norm(motion.rotation_error(estimate, label), axis=-1),
    }


def by_action(errors: _Terms, counts: Float[Array, "b 3"]) -> _Terms:
    """The errors again for each action, as means over the pairs that it alone led to."""
    terms: _Terms = {}
    for suffix, rows in single_actions(counts).items():
        for name, values in errors.items():
            terms |= {name + suffix: values * rows, name + suffix + WEIGHT: rows.astype(jnp.float32)}
    return terms


def single_actions(counts: Any) -> dict[str, Any]:
    """By the suffix of an action's metrics, which pairs are one step of it apart."""
    alone = counts.sum(1) == 1
    return {f"_{name.lower()}": alone & (counts[:, i] == 1) for i, name in enumerate(ACTION_NAMES)}


def pose_loss(
    config: LossConfig,
    motion: Motion,
    estimates: list[Estimate],
    pair: Pair,
    counted: Bool[Array, " b"] | None = None,
) -> tuple[Float[Array, " b"], _Terms]:
    """The weighted loss; and its unweighted terms, each a mean over the passes, with the final errors.

    `counted` is False on the pairs that only fill a batch. A pair with no label has 0 for all of them.
    """
    assert pair.T_source_target is not None
    T_true, vectors = pair.T_source_target, jnp.stack([e.vector for e in estimates])
    label = motion.to_vector(T_true)
    if pair.unit is not None:
        assert counted is not None
        steps = label[:, None, :3], vectors[:, :, None, :3]
        scales = jnp.stack([batch_scales(pair.unit, steps[0], t, counted[:, None]) for t in steps[1]])
        vectors = vectors.at[..., :3].multiply(scales[..., None])
        T_true = T_true.at[:, :3, 3].divide(scales[-1, :, None])  # The matcher's depths have its own scale.
    loss, terms = _motion_loss(config, motion, vectors, label)
    if matches := [e.match for e in estimates if e.match]:
        assert pair.intrinsics is not None
        errors = [jax.vmap(_flow_error)(match, T_true, pair.intrinsics) for match in matches]
        terms["flow_loss"] = jnp.stack(errors).mean(0)
        loss += config.flow_weight * terms["flow_loss"]
    labelled = True if pair.unit is None else pair.unit != UNLABELLED
    terms |= motion_errors(motion, vectors[-1], label)
    return labelled * loss, {name: labelled * values for name, values in terms.items()}


def _motion_loss(
    config: LossConfig, motion: Motion, vectors: Float[Array, "passes b size"], label: Vector
) -> tuple[Float[Array, " b"], _Terms]:
    if config.function:
        loss = user_loss(config.function, vectors, label, 2).mean(0)
        return loss, {"motion_loss": loss}
    location, orientation = _PENALTIES[config.penalty]
    terms = {
        "location_loss": location((vectors - label)[..., :3]).sum(-1).mean(0),
        "orientation_loss": orientation(motion.rotation_error(vectors, label)).sum(-1).mean(0),
    }
    loss = (
        config.location_weight * terms["location_loss"]
        + config.orientation_weight * terms["orientation_loss"]
    )
    if config.penalty == "huber":
        loss /= motion.size  # It is defined as a mean over the components.
    return loss, terms


def self_supervised_loss(
    config: LossConfig, motion: Motion, estimates: list[Estimate], pair: Pair
) -> tuple[Float[Array, " b"], _Terms]:
    """The same for the terms that need no label."""
    poses = motion.to_pose(jnp.stack([e.vector for e in estimates]))
    terms = jax.vmap(jax.vmap(consistency), (None, 0))(pair, poses)
    terms = {name: values.mean(0) for name, values in terms.items()}
    return config.photometric_weight * terms["photometric_loss"] + config.depth_weight * terms[
        "depth_loss"
    ], terms


@full_precision
def _flow_error(match: Match, T_true: Pose, intrinsics: Float[Array, " 4"]) -> Float[Array, ""]:
    """The mean distance in pixels from the flow that the rest of the true motion causes."""
    wanted = jax.lax.stop_gradient(
        rigid_flow(T_true @ invert(match.T_before), intrinsics, match.inverse_depth)
    )
    distance = jnp.sqrt(jnp.square(match.flow - wanted).sum(-1) + 1e-4)
    return (match.coverage * distance).sum() / (match.coverage.sum() + 1)
