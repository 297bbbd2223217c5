import jax
import numpy as np
import pytest

from jvo.data import Cursor
from jvo.training import DivergedError
from jvo.training.loop.health import Watch
from jvo.tree import leaves_by_path
from tests.training.toy import ToyConfig, make_task


def warnings(watch, losses, norms=(1, 1)):
    return [
        (step, text) for step, loss in enumerate(losses) for text in watch.warnings(loss, np.array(norms))
    ]


@pytest.mark.parametrize("level", [1.0, 0.0, -3.0])
def test_a_spike_is_told_from_noise_at_any_level(level):
    losses = level + 0.1 * np.random.default_rng(0).normal(size=2000)
    losses[[700, 705]] += 20
    ((step, text),) = warnings(Watch([]), losses)
    assert step == 700 and "the loss jumped" in text


def test_a_parameter_that_never_gets_a_gradient_is_named_once():
    ((step, text),) = warnings(Watch(["used", "unused"]), [1.0] * 300, norms=(1, 0))
    assert step == 19 and "no gradient has reached unused in 20 steps" in text
    assert not warnings(Watch(["used", "spare/bias"], resting=["spare"]), [1.0] * 30, norms=(1, 0))
    late = Watch(["a", "b"])
    assert not warnings(late, [1.0] * 3, norms=(1, 0)) + warnings(late, [1.0] * 30)


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_its_batch(runs):
    message = "step 7: the loss term trap is not finite. The checkpoint of step 4 is kept.*dump_weights=true"
    with pytest.raises(DivergedError, match=message):
        runs.train(toy={"nan_at": 7})
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(runs.weights()))
    seventh = next(make_task(ToyConfig()).dataset("train", Cursor(0, 8, 6, True)))
    np.testing.assert_equal(dict(np.load(runs.root / "run/diverged-1/batch.npz")), seventh)


def test_a_gradient_that_is_not_finite_leaves_the_weights_before_it(runs):
    with pytest.raises(DivergedError, match="step 5: the gradient of head/bias is not finite"):
        runs.train(toy={"nan_gradient_at": 5}, dump_weights=True)
    (params, model_state), folder = runs.weights(checkpoint=4), runs.root / "run/diverged-1"
    expected = leaves_by_path({"params": params, "model_state": model_state})
    np.testing.assert_equal(dict(np.load(folder / "weights.npz")), expected)
    assert (folder / "not-finite.txt").read_text() == "the gradient of head/bias\nthe parameter head/bias\n"
