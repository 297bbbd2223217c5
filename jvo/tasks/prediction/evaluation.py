"""Evaluates a split on the host: the means of its scores, the planners' episodes, and pictures."""

import dataclasses
import functools

import jax
import numpy as np
from jaxtyping import Array

from jvo.errors import UserError
from jvo.tasks.prediction.config import PredictionConfig
from jvo.tasks.prediction.control import score_planners
from jvo.tasks.prediction.data import SequenceData
from jvo.tasks.prediction.pictures import SHOWN, draw_samples
from jvo.tasks.prediction.scores import score_batch
from jvo.training.predictor import Predictor
from jvo.training.task import Batch, Outputs, Results


def evaluate(config: PredictionConfig, data: SequenceData, predictor: Predictor, split: str) -> Results:
    maze, layout = data.maze, predictor.model_state["layout"]
    stored = [layout[name] for name in ("state_mean", "state_scale") if name in layout]
    if not all(np.array_equal(old, new) for old, new in zip(stored, data.normalisation, strict=False)):
        raise UserError(
            "this data's states_mean or states_std differs from the run's. Give it the run's own."
        )
    scorer = predictor.task._replace(predict=functools.partial(score_batch, config, maze))
    end, columns = dataclasses.replace(predictor, task=scorer).collect(split, _keep_scores)
    has_inner = end > 1
    means = jax.tree.map(lambda x: x[has_inner].mean(dtype=np.float64), columns) if has_inner.any() else {}
    metrics = means.pop("model", {})
    if maze and config.planning.tasks:
        planned, others = score_planners(config, maze, predictor, split)
        metrics |= planned
        means |= {name: means.get(name, {}) | scores for name, scores in others.items()}
    examples = [data.example(split, index) for index in range(min(SHOWN, data.sizes()[split]))]
    batch = jax.tree.map(lambda *rows: np.stack(rows), *examples)
    return Results(metrics, means, draw_samples(config, batch, predictor(batch)))


def _keep_scores(batch: Batch, outputs: Outputs) -> tuple[Array, Outputs]:
    return batch["end"], outputs
