"""Every variant of the model, on tiny shapes. Most of the time here is compilation."""

import functools
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec as P

from jvo.config.schema import build
from jvo.errors import UserError
from jvo.tasks.prediction import PredictionConfig, losses, make_task
from jvo.tasks.prediction.cloning import Cloning
from jvo.tasks.prediction.data import SequenceData
from jvo.tasks.prediction.model import build_model
from jvo.tasks.prediction.planning import make_plan
from jvo.tasks.prediction.sampling import outer_frames
from jvo.tasks.prediction.scores import score_batch
from jvo.training import Context, Request
from jvo.training.devices import make_mesh
from jvo.training.update.step import make_context
from jvo.tree import leaves_by_path

KEY = jax.random.key(0)
TINY = {
    "conv_width": 2,
    "encoding_size": 4,
    "latent_size": 2,
    "mlp_width": 16,
    "mlp_layers": 0,
    "lstm_width": 4,
}
VARIANTS = {
    "adaptive": {
        "mode": "state",
        "model": {"binding": "adaptive", "lstm_layers": 0, "levels": 3},
        "loss": {"temperature_decay": 50},
        "pairing": "pruned_dtw",
        "planning": {"cost": "path_length", "layer_candidates": [2]},
    },
    "sequential": {
        "model": {"predictor": "sequential", "output": "logistic_mixture", "pixel_copy": "blend"},
        "loss": {"free_nats": 1e-6},
        "pairing": "dtw",
        "planning": {"cost": "image"},
    },
    "foresight": {"model": {"predictor": "foresight", "codec": "mlp", "pixel_copy": "flow"}},
    "fixed": {
        "mode": "state",
        "model": {"prior": "fixed", "merge": "linear", "untied_layers": True, "learned_pruning": True},
    },
    "latents": {
        "mode": "state",
        "model": {"binding": "adaptive", "merge": "sum", "levels": 2},
        "loss": {"match": "latents"},
    },
}


class Variant:
    """A model of the first frames of four walks. Drawing its weights on the host compiles nothing."""

    def __init__(self, values):
        values = {"image_size": 8, "samples": 2} | values | {"model": TINY | values.get("model", {})}
        data = SequenceData(build(PredictionConfig, values | {"model": {}, "planning": {}}))
        self.config = build(PredictionConfig, values)
        self.task, self.maze = make_task(self.config), data.maze
        batch = jax.tree.map(lambda *rows: np.stack(rows), *(data.example("train", i) for i in range(4)))
        self.batch = {name: x[:, : 3 - (name == "actions")] for name, x in batch.items() if name != "end"}
        self.batch["end"] = np.int32([2, 2, 2, 1])
        self.batch["pad_mask"][3, 2] = False
        rng, (params, state) = np.random.default_rng(0), jax.eval_shape(self.task.init, KEY, self.batch)
        self.params = jax.tree.map(lambda x: np.float32(rng.normal(0, 0.2, x.shape)), params)
        self.state = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), state)

    def loss(self, params, batch, step=0, training=True, dtype=jnp.float32):
        def on_device(batch):
            context = Context(jax.random.split(KEY, 4), KEY, step, training, dtype, np.ones(4, bool))
            values, aux = losses.loss(self.config, optax.tree.cast(params, dtype), self.state, batch, context)
            return values.mean(), aux

        outputs = jax.vmap(on_device, axis_name="data")(jax.tree.map(lambda x: x[None], batch))
        return jax.tree.map(lambda x: x[0], outputs)


@functools.cache
def variant(name):
    return Variant(VARIANTS[name])


@pytest.mark.parametrize("name", VARIANTS)
def test_every_weight_gets_a_gradient_padding_none_and_the_loss_falls(name):
    model = variant(name)
    gradient = jax.jit(jax.value_and_grad(lambda *arguments: model.loss(*arguments)[0]))
    params, (first, grads) = model.params, jax.device_get(gradient(model.params, model.batch, 0))
    assert [path for path, x in leaves_by_path(grads).items() if not np.abs(np.asarray(x)).max() > 0] == []
    padded = jax.tree.map(np.copy, model.batch)
    for key in {"images", "states", "positions", "actions"} & padded.keys():
        padded[key][3, -1] = 9
    assert float(gradient(params, padded, 0)[0]) == pytest.approx(first, rel=1e-5)
    for step in range(60):
        last, grads = jax.device_get(gradient(params, model.batch, step))
        params = jax.tree.map(lambda x, slope: x - np.float32(0.01) * np.sign(slope), params, grads)
    assert last < first - 0.3


@pytest.mark.parametrize("name", ["adaptive", "sequential", "foresight"])
def test_the_variants_are_scored_and_plan(name):
    model = variant(name)
    config, weights = model.config, (model.params, model.state)

    @jax.jit
    def run(weights, batch):
        plan = make_plan(config, config.planner, *weights, outer_frames(batch)[0], KEY)
        return score_batch(config, model.maze, *weights, batch, KEY)["model"], plan

    scores, plan = jax.device_get(run(weights, model.batch))
    assert np.isfinite(list(scores.values())).all() and np.isfinite(plan.encodings).all()
    assert (scores["mse"] <= scores["mse_single"]).all() and (scores["mse"][:3] > 0).all()
    assert plan.noise.shape == build_model(config.model, model.state).noise_shape


@pytest.mark.parametrize("name", ["fixed", "sequential", "foresight"])
def test_a_prediction_sees_no_inner_frame_and_foresight_no_goal(name):
    model = variant(name)
    key = "states" if model.config.mode == "state" else "images"
    predict = jax.jit(lambda batch: model.task.predict(model.params, model.state, batch, KEY)["nodes"][:3])

    def after_changing(time):
        frames = model.batch[key].copy()
        frames[:, time] = 7
        return not np.array_equal(predict(model.batch | {key: frames}), predict(model.batch))

    assert [after_changing(time) for time in range(3)] == [True, False, name != "foresight"]


def test_a_model_of_states_predicts_from_two_rows_of_numbers(tmp_path):
    model, path = variant("fixed"), tmp_path / "ends.csv"
    run = SimpleNamespace(seed=0, out="run")
    predictor = SimpleNamespace(local_weights=lambda: (model.params, model.state), config=run, step=1)
    path.write_text("x,y\n0.5,0.5\n1.5,0.5\n")
    written = model.task.predict_files(predictor, Request([path], tmp_path / "plan", None))
    states, actions = (file.read_text().splitlines() for file in written[:2])
    assert (states[0], actions[0]) == ("frame,state_0,state_1", "frame,action_0,action_1")
    assert len(states) == len(actions) + 1
    with pytest.raises(UserError, match="two rows of 2 numbers"):
        model.task.predict_files(predictor, Request([path, path], tmp_path / "other", None))


@pytest.mark.parametrize(
    ("name", "left_out"),
    [("adaptive", ()), ("foresight", ()), ("sequential", ("states", "positions", "actions"))],
)
def test_the_variants_fit_the_trainer_on_several_devices_and_on_frames_alone(name, left_out):
    model, mesh = variant(name), make_mesh()
    batch = {key: values for key, values in model.batch.items() if key not in left_out}

    def on_device(params, state, batch):
        context = make_context(KEY, batch, 0)
        scores = score_batch(model.config, None, params, state, batch, context.key)["model"]
        return losses.loss(model.config, params, state, batch, context)[0], scores

    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=(P(), P(), P("data")), out_specs=P("data"))
    values, scores = jax.eval_shape(sharded, *jax.eval_shape(model.task.init, KEY, batch), batch)
    assert values.shape == scores["mse"].shape == (4,) and ("position_error" in scores) == (not left_out)


def test_evaluation_leaves_batch_statistics_alone():
    model = variant("sequential")
    state = jax.jit(lambda batch: model.loss(model.params, batch, training=False)[1].model_state)(model.batch)
    assert state["batch_stats"] and jax.tree.all(jax.tree.map(np.array_equal, state, model.state))


@pytest.mark.parametrize("name", ["sequential", "foresight", "latents"])
def test_bfloat16_networks_give_a_float32_loss(name):
    model = variant(name)
    assert (
        jax.eval_shape(lambda: model.loss(model.params, model.batch, dtype=jnp.bfloat16)[0]).dtype
        == "float32"
    )


def test_options_add_or_remove_the_weights_they_name():
    assert set(variant("adaptive").params["predictor"]) == {
        "evidence",
        "keys",
        "query",
        "sharpness",
        "layer0",
    }
    assert set(variant("fixed").params["predictor"]["layer1"]) == {"posterior", "merge0", "lstm"}
    plain = Variant({"model": {"predictor": "foresight", "skips": False}})
    assert [m.params["decoder"]["conv0"]["kernel"].shape[2] for m in (plain, variant("sequential"))] == [2, 4]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            {"model": {"predictor": "sequential", "binding": "adaptive"}},
            "binding: .adaptive. is for the tree",
        ),
        ({"model": {"predictor": "foresight", "untied_layers": True}}, "Set it to false"),
        ({"model": {"binding": "adaptive", "output": "logistic_mixture"}}, "needs `output: gaussian`"),
        ({"mode": "state", "model": {"pixel_copy": "blend"}}, "need task.mode=image"),
        ({"planning": {"planner": "hierarchical", "cost": "image"}}, "hierarchical planning needs"),
        ({"planning": {"cost": "steps"}}, "as many steps"),
        ({"root": "a", "split": [0.5, 0.1, 0]}, "adds up to 0.6"),
    ],
)
def test_options_that_do_not_go_together_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        build(PredictionConfig, values)


@pytest.mark.slow
def test_cloning_learns_the_actions_at_its_own_scale_and_leaves_the_loss_as_it_is():
    model = Variant({"mode": "state", "model": {"cloning": True, "levels": 2, "lstm_layers": 0}})
    (total, aux), grads = jax.jit(jax.value_and_grad(model.loss, has_aux=True))(model.params, model.batch)
    alone, weights, batch = Cloning(model.config.model, 2), model.params["cloning"], model.batch

    def error(weights):
        actions = alone.apply({"params": weights}, batch["states"], batch["end"])
        squares = jnp.square(actions - batch["actions"])
        return (3 * squares[:3].mean() + squares[3, 0].mean()) / 4  # The last walk has one action.

    value, slopes = jax.jit(jax.value_and_grad(error))(weights)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-6), grads["cloning"], slopes)
    assert aux.terms["cloning_loss"].mean() == pytest.approx(float(value), rel=1e-5)
    others = [
        x for name, x in aux.terms.items() if name.endswith(("_loss", "nll")) and name != "cloning_loss"
    ]
    assert total == pytest.approx(float(sum(others).mean()) / (3 * 2), rel=1e-5)
