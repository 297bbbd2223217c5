"""Many geometry users set JAX_ENABLE_X64. Each task's batches are made with it, and its programs traced."""

import functools

import jax
import numpy as np
import pytest

from jvo.data import Cursor
from jvo.data.pipeline import first_batch
from jvo.tasks import load_experiment
from jvo.training.config import make_plan
from jvo.training.devices import make_mesh
from jvo.training.loop.starting import initial_weights, make_recipe
from jvo.training.task import NO_PHASE
from jvo.training.update import phases
from jvo.training.update.step import TrainState, compile_step, trainable
from jvo.tree import leaves_by_path
from tests.tasks.test_stored_tasks import RUNS

pytestmark = pytest.mark.slow


@pytest.fixture
def x64():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)  # For the threads that load data too.
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_task_trains_in_float32_and_predicts(run, x64):
    (task, config), mesh, key = load_experiment(run / "config.yaml"), make_mesh(), jax.random.key(0)
    batch = first_batch(task.dataset("train", Cursor(0, mesh.size)))
    weights = jax.eval_shape(functools.partial(initial_weights, task), key, batch)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(weights["params"])} == {"float32"}
    staged = phases.make_phases(config.train.phases)
    recipe = make_recipe(task, config, make_plan(config.train, 8), list(leaves_by_path(weights["params"])))
    recipe = recipe._replace(phase=staged[-1] if staged else NO_PHASE)
    init_optimizer = functools.partial(phases.init_state, staged, recipe.optimizer)
    opt_state = jax.eval_shape(init_optimizer, trainable(weights["params"], recipe.frozen))
    state = TrainState(np.int32(0), opt_state=opt_state, **weights)

    after, _ = jax.eval_shape(compile_step(recipe, mesh), state, batch, np.zeros((mesh.size, 2), np.int32))
    assert jax.tree.map(lambda x: x.dtype, after) == jax.tree.map(lambda x: x.dtype, state)
    assert jax.eval_shape(task.predict, weights["params"], weights["model_state"], batch, key)
