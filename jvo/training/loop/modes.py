"""Ways to time and debug a run of any task. Each is a key of `train`."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jvo.data.cursor import Cursor
from jvo.data.pipeline import first_batch
from jvo.errors import UserError
from jvo.training.config import TrainConfig
from jvo.training.devices import replicate
from jvo.training.task import AXIS, Batch, Task
from jvo.training.update.step import Recipe, TrainState, make_context, train_step

_TIMED_CALLS = 5


def with_modes(task: Task, config: TrainConfig) -> Task:
    """The task as `train.validate` and `train.random_data` make it."""
    splits, dataset = task.splits, task.dataset

    def random_batches(split: str, cursor: Cursor) -> Iterator[Batch]:
        first, rng = first_batch(dataset(split, cursor)), np.random.default_rng(cursor.seed)
        yield from itertools.repeat(jax.tree.map(lambda values: _randomised(values, rng), first))

    if config.random_data:
        task = task._replace(dataset=random_batches)
    if config.random_data or not config.validate:
        task = task._replace(splits=lambda: {"train": splits().get("train", 0)})
    return task


def _randomised(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Indices and masks stay, and floats keep their sign and size, so that the loss stays finite."""
    if values.dtype == np.uint8:
        return rng.integers(256, size=values.shape, dtype=np.uint8)
    if values.dtype.kind == "f":
        return (values * rng.uniform(0.5, 1, values.shape)).astype(values.dtype)
    return values


def uncompiled_step(
    recipe: Recipe, mesh: Mesh, state: TrainState, batch: Batch, news: jax.Array
) -> Callable[[], Any]:
    """The call that makes one update operation by operation, so that `print` and `breakpoint` see values."""
    # Outside `jit`, `shard_map` takes minutes for a step. A `vmap` of size 1 gives the same named axis.
    step = jax.vmap(lambda *inputs: train_step(*inputs, recipe=recipe), (None, None, 0), axis_name=AXIS)

    def call() -> Any:
        with jax.disable_jit():  # It holds for one thread only, so it is entered where the call runs.
            outputs = step(*jax.device_put(jax.device_get((state, batch))), np.asarray(news)[None, :1])
        return replicate(jax.tree.map(lambda x: np.asarray(x)[0], outputs), mesh)

    if jax.process_count() > 1:
        raise UserError("train.jit=false is for debugging in one process. Start one, or remove that key.")
    return call


def time_passes(recipe: Recipe, state: TrainState, batch: Batch, mesh: Mesh) -> dict[str, float]:
    """The median seconds of prediction, of the loss, and of what its gradient adds, for one batch."""
    task, key = recipe.task, jax.random.key(recipe.seed)

    def inference(state: TrainState, batch: Batch) -> Any:
        return task.predict(state.params, state.model_state, batch, make_context(key, batch, state.step).key)

    def loss(params: Any, state: TrainState, batch: Batch) -> Any:
        context = make_context(key, batch, state.step)._replace(dtype=recipe.dtype)
        losses, _ = task.loss(optax.tree.cast(params, recipe.dtype), state.model_state, batch, context)
        return jax.lax.pmean(losses.mean(), AXIS)

    def seconds(fn: Callable[[TrainState, Batch], Any], out: P) -> float:
        call = jax.jit(jax.shard_map(fn, mesh=mesh, in_specs=(P(), P(AXIS)), out_specs=out))
        # With accumulation, only a part of the batch fits in memory at a time.
        part, times = jax.jit(lambda whole: jax.tree.map(lambda x: x[:: recipe.accumulate], whole))(batch), []
        for _ in range(_TIMED_CALLS + 1):
            start = time.perf_counter()
            jax.block_until_ready(call(state, part))
            times.append(time.perf_counter() - start)
        return recipe.accumulate * statistics.median(times[1:])  # The first call compiles.

    forward = seconds(lambda state, batch: loss(state.params, state, batch), P())
    both = seconds(lambda state, batch: jax.value_and_grad(loss)(state.params, state, batch), P())
    return {
        "inference_seconds": seconds(inference, P(AXIS)),
        "forward_seconds": forward,
        "backward_seconds": max(both - forward, 0),
    }
