"""What a run trains with, and the state from which it starts or resumes."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jvo.data.cursor import Cursor
from jvo.data.pipeline import first_batch
from jvo.errors import UserError
from jvo.training.config import Plan, RunConfig
from jvo.training.storage import checkpoints
from jvo.training.storage.importing import import_weights
from jvo.training.task import Batch, Phase, Task, WeightRules
from jvo.training.update import phases
from jvo.training.update.optimizer import is_under, make_optimizer, make_schedule, select_paths
from jvo.training.update.step import Recipe, TrainState, term_names, trainable
from jvo.training.worker import Worker
from jvo.tree import leaves_by_path


def start(
    task: Task, config: RunConfig, plan: Plan, staged: Sequence[Phase], step: int
) -> tuple[Recipe, TrainState]:
    """The state at `step`, on the host: from its checkpoint, or else from another run or from the seed."""
    key, batch = jax.random.fold_in(jax.random.key(config.seed), 2**31 - 1), _sample_batch(task, config)
    init = jit_for_one_call(functools.partial(initial_weights, task))
    weights = init.eval_shape(key, batch)
    recipe = make_recipe(task, config, plan, list(leaves_by_path(weights["params"])))
    if staged:  # A misspelt term must not wait for its phase.
        phases.check_names(staged, term_names(task, batch=batch, **weights), task.phase_options)
    if step:
        weights = checkpoints.load_like(config.out, step, "weights", weights)
    elif source := config.train.init_from:
        own = [name for name in task.own_state if name in weights["model_state"]]
        weights = _weights_from(source, task, weights)
        if own:
            fresh = init(key, batch)["model_state"]
            weights["model_state"] |= {name: fresh[name] for name in own}
    else:
        weights = init(key, batch)
        if task.load_pretrained:
            weights["params"], weights["model_state"] = task.load_pretrained(
                weights["params"], weights["model_state"]
            )
    init_optimizer = jax.jit(functools.partial(phases.init_state, staged, recipe.optimizer))
    opt_state = init_optimizer(trainable(weights["params"], recipe.frozen))
    if step:
        opt_state = checkpoints.load_like(config.out, step, "optimizer", opt_state)
    return recipe, TrainState(jnp.asarray(np.int32(step)), opt_state=opt_state, **weights)


def initial_weights(task: Task, key: jax.Array, batch: Batch) -> dict[str, Any]:
    """The parameters are float32 even where JAX_ENABLE_X64 makes an initialiser's default float64."""
    params, model_state = task.init(key, batch)
    params = jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype == jnp.float64 else x, params)
    return {"params": params, "model_state": model_state}


def jit_for_one_call(init: Callable[..., Any]) -> Any:
    """At its usual level, LLVM spends seconds on the random draw of each kernel."""
    lower = jax.default_backend() == "cpu" and not jax.config.read("jax_disable_most_optimizations")
    return jax.jit(init, compiler_options={"xla_backend_optimization_level": 1} if lower else None)


def _weights_from(source: Path, task: WeightRules, template: Any) -> Any:
    """From another run or from a PyTorch file, without the task's `own_state`."""

    def shared(params: Any, model_state: Any) -> Any:
        return {
            "params": params,
            "model_state": {k: x for k, x in model_state.items() if k not in task.own_state},
        }

    found = import_weights(task, source) if source.is_file() else checkpoints.load_best(source)
    return checkpoints.arrange_like(leaves_by_path(shared(*found)), shared(**template), source)


def _sample_batch(task: Task, config: RunConfig) -> Batch:
    """The same two examples on every host, so that all start from the same weights."""
    dataset = task.dataset("train", Cursor(config.seed, batch_size=2, workers=0))
    with Worker(config.train.stall_seconds) as worker:
        return worker.run("input for the first batch", lambda: first_batch(dataset))


def make_recipe(task: Task, config: RunConfig, plan: Plan, paths: list[str]) -> Recipe:
    train = config.train
    frozen = select_paths(paths, train.frozen, "train.frozen") | {
        p for p in paths if is_under(p, task.frozen)
    }
    if len(frozen) == len(paths):
        raise UserError("train.frozen leaves no parameter to train. Narrow its patterns.")
    schedule = make_schedule(train.optimizer, plan)
    optimizer = make_optimizer(train.optimizer, schedule, paths)
    return Recipe(
        task, optimizer, schedule, config.seed, frozen, train.accumulate, jnp.dtype(train.precision)
    )
