"""From an assign's drawn markers to its target and the weight of each pixel in its loss, on the device."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from jvo.tasks.watershed.config import Assign, ClassAssign, EnergyAssign, WatershedConfig
from jvo.training.task import Batch

REG_BACKGROUND = -10.0
_GROWTH = (7, 7)  # 3 pixels in each of 8 directions.


class Supervision(NamedTuple):
    target: Shaped[Array, "height width ..."]
    weight: Float[Array, "height width"]  # Only their ratios matter: the loss is divided by their sum.


def supervise_batch(
    config: WatershedConfig, class_count: int, batch: Batch
) -> dict[str, dict[str, Supervision]]:
    """By term and stride, for those that the batch has. The axes are (batch, height, width, members, ...)."""

    def of_term(term: str) -> dict[str, Supervision]:
        one = functools.partial(supervise, config.assigns.by_term[term], config.levels, class_count)
        return {
            stride: jax.vmap(jax.vmap(one, 2, 2))(maps) for stride, maps in batch["assigns"][term].items()
        }

    return {term: of_term(term) for term in config.assigns.by_term if term in batch["assigns"]}


def supervise(assign: Assign, levels: int, class_count: int, maps: Mapping[str, Array]) -> Supervision:
    """`maps` are those of `targets.draw_maps`. `by_class` balances energy levels, or else classes."""
    if isinstance(assign, EnergyAssign):
        energy, foreground = (levels - 1) * maps["heights"], maps["heights"] > 0
        labels = jnp.round(energy).astype(jnp.int32)
        target = jnp.where(foreground, energy, REG_BACKGROUND) if assign.loss == "reg" else labels
        return Supervision(target, loss_weights(assign.balance, foreground, labels, levels))
    labels = jnp.asarray(maps["classes"], jnp.int32)
    if isinstance(assign, ClassAssign) and assign.resolution == "binary":
        labels = labels.clip(0, 1)
    target = labels if isinstance(assign, ClassAssign) else maps["sizes"]
    return Supervision(target, loss_weights(assign.balance, labels > 0, labels, class_count + 1))


def loss_weights(
    balance: str,
    foreground: Bool[Array, "height width"],
    labels: Int[Array, "height width"],
    label_count: int,
) -> Float[Array, "height width"]:
    if balance == "none":
        return jnp.ones_like(labels, jnp.float32)
    if balance == "mask_bg":
        return foreground.astype(jnp.float32)
    if balance == "fg_bg_balanced":
        near = jax.lax.reduce_window(foreground, False, jax.lax.bitwise_or, _GROWTH, (1, 1), "SAME")
        return near.size / jnp.where(near, near.sum(), near.size - near.sum())
    weights = labels.size / jnp.bincount(labels.ravel(), length=label_count).clip(1)
    return (weights.at[0].set(0) if balance == "by_class_no_bg" else weights)[labels]
