"""The weights that a run starts from: constants measured on the training split, and PyTorch's tensors."""

import functools
from typing import Any

import jax
import numpy as np

from jvo.errors import UserError
from jvo.nn.torch_weights import Tensors, load_tensors
from jvo.tasks.sequences import forward, network, weights
from jvo.tasks.sequences.config import Moments, SequencesConfig
from jvo.tasks.sequences.data import SequenceData
from jvo.tasks.sequences.encoders import Frames
from jvo.tasks.sequences.forward import Weights
from jvo.tasks.sequences.images import OTHER, given_moments, normalise, statistics_table
from jvo.training.console import note
from jvo.training.loop.starting import jit_for_one_call
from jvo.training.task import ModelState, Params

_CALIBRATION_SEGMENTS = 16
_SMALLEST_UNIT = 1e-4  # For a motion that never varies in training.


def start_run(config: SequencesConfig, data: SequenceData, params: Params, state: ModelState) -> Weights:
    """Measures the training split, and brings in the pretrained weights."""
    tensors = config.pretrained and load_tensors(config.pretrained)
    state = {**state, "images": statistics_table(data.moments())}
    motions = data.training_motions.astype(np.float32)
    state["motion"] = {**state["motion"], "baseline": motions.mean(0)}
    if config.model.standardise:
        state["motion"] |= {"mean": motions.mean(0), "std": np.maximum(motions.std(0), _SMALLEST_UNIT)}
    if tensors is None:
        return params, state
    rows = np.linspace(0, data.sizes()["train"] - 1, _CALIBRATION_SEGMENTS).astype(int)
    sample = [(clip, start) for clip, start, _ in data.segments["train"][rows].tolist()]
    pairs = np.array([[data.image("train", clip, start + i) for i in (0, 1)] for clip, start in sample])
    sources = np.array([data.clips["train"][clip].source for clip, _ in sample])
    try:
        return _load(config, tensors, params, state, normalise(pairs, sources, state["images"]))  # type: ignore[arg-type]
    except UserError as error:
        raise UserError(f"{config.pretrained}: {error}") from error


def import_weights(config: SequencesConfig, tensors: Tensors) -> Weights:
    init, key = jit_for_one_call(functools.partial(network.init, config)), jax.random.key(0)
    moments = given_moments(config.statistics)
    if weights.is_flownet(tensors):
        (params, state), moments = init(key), moments or {OTHER: weights.FLOWNET_MOMENTS}
    elif not moments:
        raise UserError(
            "a checkpoint does not hold the channel statistics that it was trained with. Give them in "
            "task.statistics, or import with configs/sequences/original.yaml."
        )
    else:
        params, state = init.eval_shape(key)
        state["motion"] = network.unmeasured_motion()
    return _load(config, tensors, params, {**state, "images": statistics_table(moments)}, None)


def _load(
    config: SequencesConfig, tensors: Tensors, params: Params, state: ModelState, pairs: Frames | None
) -> Weights:
    variables = forward.variables(params, state)
    if weights.is_flownet(tensors):
        moments = Moments(**{name: tuple(rows[OTHER]) for name, rows in state["images"].items()})
        sample: Any = None if pairs is None else (pairs, np.ones((len(pairs), 1), bool))
        return forward.with_variables(
            state, weights.from_flownet(tensors, config.model, variables, moments, sample)
        )
    if config.labels != "first_frame":
        note("the original's weights were trained on task.labels=first_frame, and this run's labels differ.")
    if config.model.standardise:
        raise UserError("a checkpoint's outputs are not standardised. Set task.model.standardise=false.")
    return forward.with_variables(state, weights.from_checkpoint(tensors, config.model, variables))
