"""The task's pure functions: the loss and the prediction.

Besides any `batch_stats`, the model state holds two constants, so that a checkpoint is all that prediction
needs: `inputs` has a key for each optional input that the model takes, and `expected` is the training split's
mean motion, with a row for each action if actions are among them. A model that has seen no label in metres
also has `unscaled`.
"""

import functools
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jvo.geometry.rigid import Pose, full_precision, invert
from jvo.labels.units import UNLABELLED
from jvo.nn.initialisers import LayerInit, he_by_fan_out, redraw
from jvo.tasks.pairs.augment import augment, flip, is_reversible, mirrored, swap
from jvo.tasks.pairs.config import ModelConfig, PairsConfig
from jvo.tasks.pairs.losses import by_action, pose_loss, self_supervised_loss
from jvo.tasks.pairs.model import Estimate, PairModel
from jvo.tasks.pairs.motion import motion_of
from jvo.tasks.pairs.pair import Pair, to_pair
from jvo.tasks.pairs.refinement import refine
from jvo.tasks.pairs.transforms import resize
from jvo.training.task import Aux, Batch, Context, ModelState, Outputs, Params


def init(
    config: PairsConfig, key: Array, inputs: Collection[str], expected: ArrayLike
) -> tuple[Params, ModelState]:
    state = {
        "inputs": {name: jnp.int32(1) for name in inputs},
        "expected": jnp.asarray(expected, jnp.float32),
    }
    width, height = config.frame_size
    shapes = {
        "colour": (2, height, width, 3),
        "depth": (2, height, width),
        "intrinsics": (4,),
        "action": (3,),
        "collision": (),
    }
    pair = to_pair({name: jnp.ones((1, *shape)) for name, shape in shapes.items()}, inputs)
    variables = dict(PairModel(config).init(key, *_model_arguments(config, state, pair), False))
    return redraw(
        key, variables.pop("params"), functools.partial(_layer_init, config.model)
    ), state | variables


def _layer_init(config: ModelConfig, path: str, shape: tuple[int, ...]) -> LayerInit | None:
    """The ResNet with BatchNorm is torchvision's, but for a stem that is made anew for more channels."""
    standard = config.network.startswith("resnet") and not config.groups
    return LayerInit(he_by_fan_out()) if standard and path.startswith("regressor/encoder/layer") else None


def loss(
    config: PairsConfig, params: Params, state: ModelState, batch: Batch, context: Context
) -> tuple[Float[Array, " b"], Aux]:
    pair = to_pair(batch, state["inputs"])._replace(
        T_source_target=batch["T_source_target"], unit=batch.get("unit")
    )
    if context.training:
        change = functools.partial(augment, config=config.augment, motion=motion_of(config))
        pair = jax.vmap(change)(context.keys, pair, _expected(config, state, pair))
    seen, T_expected = _model_arguments(config, state, pair)
    model, rngs = PairModel(config, context.dtype), {"dropout": context.key}
    variables = _variables(params, state)
    outputs: Any = model.apply(
        variables, seen, T_expected, context.training, rngs=rngs, mutable=["batch_stats"]
    )
    arguments = config.loss, motion_of(config), outputs[0]
    labelled = seen._replace(T_source_target=pair.T_source_target)
    losses, terms = pose_loss(*arguments, labelled, context.valid)
    if config.metrics_per_action and context.training and pair.action is not None:
        counts = pair.action if pair.unit is None else pair.action * (pair.unit != UNLABELLED)[:, None]
        terms |= by_action({name: terms[name] for name in ("translation_mae", "rotation_mae")}, counts)
    if config.loss.self_supervised:
        added, own = self_supervised_loss(*arguments, seen)
        losses, terms = losses + added, terms | own
    return losses, Aux(state | dict(outputs[1]), terms)


def predict(
    config: PairsConfig, params: Params, state: ModelState, batch: Batch, key: Array | None = None
) -> Outputs:
    """The motion as a vector and as a pose. Swapped and mirrored copies go through the model in one call.

    With `task.refine` there are also the network's `unrefined` vector, and whether each motion was `refined`.
    """
    pair, motion = to_pair(batch, state["inputs"]), motion_of(config)
    copies = [pair, jax.vmap(swap)(pair)] if config.average_swap else [pair]
    copies += [jax.vmap(flip)(copy) for copy in copies if config.average_flip]
    joined = jax.tree.map(lambda *parts: jnp.concatenate(parts), *copies)
    estimates: list[Estimate] = PairModel(config).apply(
        _variables(params, state), *_model_arguments(config, state, joined), False
    )  # type: ignore[assignment]
    vectors = estimates[-1].vector.reshape(1 + config.average_flip, 1 + config.average_swap, -1, motion.size)
    if config.average_flip:
        vectors = jnp.stack([vectors[0], motion.to_vector(mirrored(motion.to_pose(vectors[1])))])
    if config.average_swap:
        undone = motion.to_vector(invert(motion.to_pose(vectors[:, 1])))
        undone = jnp.where(is_reversible(pair)[:, None], undone, vectors[:, 0])
        vectors = jnp.stack([vectors[:, 0], undone], 1)
    outputs = {"motion": vectors.mean((0, 1))}
    if config.refine:
        better, refined = refine(config, batch, outputs["motion"])
        outputs = {"motion": better, "unrefined": outputs["motion"], "refined": refined}
    return outputs | {"T_source_target": motion.to_pose(outputs["motion"])}


def _variables(params: Params, state: ModelState) -> dict[str, Any]:
    return {"params": params, **{name: state[name] for name in ["batch_stats"] if name in state}}


def _model_arguments(config: PairsConfig, state: ModelState, pair: Pair) -> tuple[Pair, Pose]:
    T_expected = _expected(config, state, pair)
    pair = pair._replace(T_source_target=None, action=pair.action if "action" in state["inputs"] else None)
    if config.model.warps:
        pair = jax.vmap(functools.partial(resize, height=config.height, width=config.width))(pair)
    return pair, T_expected


@full_precision
def _expected(config: PairsConfig, state: ModelState, pair: Pair) -> Pose:
    """The best guess before looking at the frames. Swapping half of the pairs makes the mean motion zero."""
    if "action" in state["inputs"]:
        return motion_of(config).to_pose(pair.action @ state["expected"])
    T = motion_of(config).to_pose(state["expected"] * (1 - 2 * config.augment.swap))
    return jnp.broadcast_to(T, (len(pair.colour), 4, 4))
