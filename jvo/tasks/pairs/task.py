"""Joins the data, the model and the loss into the trainer's record.

The model state holds constants only, so that a checkpoint is all that prediction needs:

- `inputs`: a key for each optional input that the model takes;
- `means`: the training split's `mean_motion` and, with actions, its `action_mean`;
- `T_base_camera`, for planar motion.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.config import build, to_plain
from jvo.geometry.rigid import Pose
from jvo.tasks.pairs.augment import augment
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.data import PairData
from jvo.tasks.pairs.losses import pose_loss
from jvo.tasks.pairs.metrics import mean_motions, score
from jvo.tasks.pairs.model import PairModel
from jvo.tasks.pairs.motion import FullMotion, Motion, PlanarMotion
from jvo.tasks.pairs.pair import Pair, to_pair
from jvo.tasks.pairs.predict import predict_files
from jvo.training.predictor import Predictor
from jvo.training.task import Aux, Batch, Context, ModelState, Outputs, Params, Results, Task


def make_task(config: PairsConfig) -> Task:
    config = build(PairsConfig, to_plain(config), key="task")
    data = PairData(config)
    return Task(
        init=functools.partial(_init, config, data),
        loss=functools.partial(_loss, config),
        predict=functools.partial(_predict, config),
        splits=data.sizes,
        dataset=data.dataset,
        evaluate=functools.partial(_evaluate, data),
        predict_files=functools.partial(predict_files, config),
        config={"name": "pairs", **to_plain(config)},
    )


def _init(config: PairsConfig, data: PairData, key: Array, batch: Batch) -> tuple[Params, ModelState]:
    state: dict[str, Any] = {"inputs": dict.fromkeys(data.inputs, np.int32(1))}
    if config.motion == "planar":
        state["T_base_camera"] = config.robot.T_base_camera.astype(np.float32)
    with jax.ensure_compile_time_eval():
        state["means"] = mean_motions(_motion(state), data.pairs["train"])
    if "action" not in data.inputs:
        del state["means"]["action_mean"]
    state = jax.tree.map(jnp.asarray, state)
    pair, model = to_pair(batch, data.inputs), PairModel(config.model, _motion(state))
    return model.init(key, pair, _expected(config, state, pair), training=False)["params"], state


def _loss(
    config: PairsConfig, params: Params, state: ModelState, batch: Batch, context: Context
) -> tuple[Float[Array, " b"], Aux]:
    motion = _motion(state)
    pair = to_pair(batch, state["inputs"])._replace(T_source_target=batch["T_source_target"])
    if context.training:
        change = functools.partial(augment, config=config.augment, motion=motion)
        pair = jax.vmap(change)(context.keys, pair, _expected(config, state, pair))
    estimates: Any = PairModel(config.model, motion, context.dtype).apply(
        {"params": params},
        pair._replace(T_source_target=None),
        _expected(config, state, pair),
        context.training,
        rngs={"dropout": context.key},
    )
    losses, terms = pose_loss(config.loss, motion, estimates, pair)
    return losses, Aux(state, terms)


def _predict(config: PairsConfig, params: Params, state: ModelState, batch: Batch, key: Array) -> Outputs:
    motion, pair = _motion(state), to_pair(batch, state["inputs"])
    estimates: Any = PairModel(config.model, motion).apply(
        {"params": params}, pair, _expected(config, state, pair), False
    )
    return {"motion": estimates[-1].vector, "T_source_target": motion.to_pose(estimates[-1].vector)}


def _evaluate(data: PairData, predictor: Predictor, split: str) -> Results:
    state = jax.device_get(predictor.model_state)
    return score(_motion(state), data, split, predictor.collect(split, _keep_motion), state["means"])


def _keep_motion(batch: Batch, outputs: Outputs) -> Array:
    return outputs["motion"]


def _motion(state: ModelState) -> Motion:
    return PlanarMotion(state["T_base_camera"]) if "T_base_camera" in state else FullMotion()


def _expected(config: PairsConfig, state: ModelState, pair: Pair) -> Pose:
    """The best guess before looking at the frames. Swapped pairs make the mean motion zero."""
    if pair.action is not None:
        return _motion(state).to_pose(state["means"]["action_mean"][pair.action])
    mean = state["means"]["mean_motion"] * (1 - 2 * config.augment.swap)
    return jnp.broadcast_to(_motion(state).to_pose(mean), (len(pair.colour), 4, 4))
