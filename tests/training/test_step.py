import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.data import Cursor
from jvo.nn.layers import BatchNorm
from jvo.training import Context, Predictor, RunConfig, TrainConfig
from jvo.training.devices import make_mesh, replicate, shard
from jvo.training.update.padding import PADDING, lay_out, masked_batch_norm, padded, unpadded
from jvo.training.update.step import Recipe, TrainState, compile_step, trainable
from tests.training.toy import ToyConfig, examples, make_task

assert_close = functools.partial(jax.tree.map, functools.partial(np.testing.assert_allclose, atol=2e-6))


def start(toy):
    task = make_task(toy)
    return task, *jax.device_get(jax.jit(task.init)(jax.random.key(1), examples("val")))


@functools.cache
def after_steps(devices, steps=3, toy=ToyConfig(), batch_size=16, **options):  # noqa: B008
    task, params, model_state = start(toy)
    # Adam would hide a wrongly scaled gradient.
    recipe, mesh = Recipe(task, optax.sgd(0.1), lambda _: 0.1, **options), make_mesh(jax.devices()[:devices])
    recipe = recipe._replace(places=lay_out(batch_size, recipe.accumulate, devices, 1))
    opt_state = recipe.optimizer.init(trainable(params, recipe.frozen))
    state, step = (
        replicate(TrainState(np.int32(0), params, model_state, opt_state), mesh),
        compile_step(recipe, mesh),
    )
    for _, batch in zip(range(steps), task.dataset("train", Cursor(0, batch_size)), strict=False):
        batch = padded(batch, recipe.places, 0)
        state, output = step(donated := state, shard(batch, mesh), shard(np.zeros(devices, np.int32), mesh))
    assert donated.params["head"]["kernel"].is_deleted()
    return jax.device_get((state.params, state.model_state, output.scalars))


@pytest.mark.parametrize("accumulate", [1, 2])
def test_four_devices_update_as_one_does(accumulate):
    assert_close(after_steps(4, accumulate=accumulate), after_steps(1, accumulate=accumulate))


@pytest.mark.parametrize(("batch_size", "accumulate"), [(3, 1), (18, 2)])
def test_a_batch_that_four_devices_do_not_divide_updates_as_on_one(batch_size, accumulate):
    """With BatchNorm, whose statistics on one device are Flax's own."""
    assert_close(*(after_steps(devices, batch_size=batch_size, accumulate=accumulate) for devices in (4, 1)))


def test_padding_stays_out_of_the_statistics_of_jvos_batch_norm():
    """Two devices of two examples, each of three frames. The second device has only padding."""
    x, real = (
        np.random.default_rng(0).standard_normal((2, 6, 2, 2, 3), np.float32),
        np.array([[True, False], [False, False]]),
    )
    variables = BatchNorm(False).init(jax.random.key(0), x[0])

    def on_device(x, real):
        with masked_batch_norm(real):
            return BatchNorm(True).apply(variables, x, mutable=True)[0]

    frames, found = x[0, :3], jax.jit(jax.vmap(on_device, axis_name="data"))(x, real)[0, :3]
    np.testing.assert_allclose(found, (frames - frames.mean((0, 1, 2))) / frames.std((0, 1, 2)), atol=1e-4)


@given(st.integers(1, 20), st.integers(1, 4), st.integers(1, 4), st.integers(1, 3))
def test_padding_keeps_each_example_once_and_in_its_part(per_part, accumulate, local_devices, hosts):
    batch_size = per_part * accumulate
    places = lay_out(batch_size, accumulate, local_devices * hosts, hosts)
    cursors = [Cursor(0, batch_size, host=host, hosts=hosts) for host in range(hosts)]
    rows = np.concatenate([padded(cursor.positions(0), places, cursor.host) for cursor in cursors])
    assert len(rows) % (hosts * local_devices * accumulate) == 0
    assert unpadded(rows, places).tolist() == list(range(batch_size))
    real = np.ones(len(rows), bool) if places is None else places.ravel() != PADDING
    assert (rows % accumulate == np.arange(len(rows)) % accumulate)[real].all()


def test_the_update_is_plain_gradient_descent_however_it_is_split():
    task, params, _ = start(toy := ToyConfig(batch_norm=False))
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.fold_in(jax.random.key(0), 0), jnp.arange(16))
    context = Context(keys, keys[0], 0, True, jnp.float32, np.ones(16, bool))
    batch = next(task.dataset("train", Cursor(0, 16)))
    grads = jax.jit(jax.grad(lambda params: task.loss(params, {}, batch, context)[0].mean()))(params)
    expected = jax.tree.map(lambda value, grad: value - 0.1 * grad, params, grads)
    assert_close(after_steps(4, steps=1, toy=toy, accumulate=4)[0], expected)


def test_frozen_parameters_stay():
    before, after = start(ToyConfig())[1], after_steps(4, frozen=frozenset(["encoder/kernel"]))[0]
    np.testing.assert_array_equal(after["encoder"]["kernel"], before["encoder"]["kernel"])
    assert not np.allclose(after["head"]["kernel"], before["head"]["kernel"])


def test_bfloat16_computes_in_16_bits_and_keeps_32():
    params, _, scalars = after_steps(4, dtype=jnp.bfloat16)
    assert (scalars["bits"], params["head"]["kernel"].dtype) == (16, np.float32)
    np.testing.assert_allclose(
        params["head"]["kernel"], after_steps(4, accumulate=1)[0]["head"]["kernel"], atol=0.03
    )


@pytest.mark.parametrize(("devices", "batch_size"), [(1, 1), (1, 5), (3, 6), (4, 8), (4, 64)])
def test_evaluation_counts_each_example_once(devices, batch_size):
    task, params, model_state = start(ToyConfig())
    mesh, config = (
        make_mesh(jax.devices()[:devices]),
        RunConfig(out="", train=TrainConfig(batch_size=batch_size)),
    )
    metrics = Predictor(task, config, mesh, 0, *replicate((params, model_state), mesh)).evaluate().metrics
    errors = jax.jit(task.predict)(params, model_state, examples("val"), None) - examples("val")["y"]
    assert (metrics["count"], metrics["index_sum"]) == (13, sum(range(13)))
    assert metrics["loss"] == pytest.approx(np.mean(np.square(errors)), rel=1e-5)


def test_work_is_spread_over_all_devices_and_comes_back_in_order():
    task, params, model_state = start(ToyConfig())
    predictor = Predictor(
        task, RunConfig(out=""), make_mesh(), 0, *replicate((params, model_state), make_mesh())
    )

    def work(own, items):
        (device,) = own.local_weights()[0]["head"]["bias"].devices()
        return [(item, device.id) for item in items]

    assert predictor.spread(work, range(6)) == list(enumerate([0, 1, 2, 3, 0, 1]))
    assert predictor.spread(work, [7]) == [(7, 0)] and predictor.spread(work, []) == []
