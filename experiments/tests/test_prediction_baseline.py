"""The benchmark's PyTorch tree is plain, and shares no code with jvo's. From the same weights they agree."""

import jax
import numpy as np
import pytest

from experiments.benchmark.prediction import SMALL, flat_weights, shipped_model
from jvo.tasks.prediction.planning import make_plan

torch = pytest.importorskip("torch")
KEY = jax.random.key(3)


@pytest.mark.filterwarnings("ignore:Using padding=")
@pytest.mark.parametrize(("name", "lstm_layers"), [("9-rooms", 2), ("maze", 1)])
def test_pytorch_predicts_and_plans_what_jvo_does(name, lstm_layers, monkeypatch):
    from experiments.benchmark.prediction_torch import Tree

    if name == "9-rooms":  # As at its full size: transposed kernels, and frames drawn in parts.
        monkeypatch.setattr("jvo.tasks.prediction.layers._LARGE_KERNEL", 32)
        monkeypatch.setattr("jvo.tasks.prediction.codec._FEATURES_AT_ONCE", 2**12)
    predictor, config, ends = shipped_model(name, [*SMALL, f"task.model.lstm_layers={lstm_layers}"])

    @jax.jit
    def run(*weights):
        length_key, key = jax.random.split(KEY)
        shapes = [(10, 1, 2), (10, 2, 2), (5, 15, 2)]
        draws = [jax.random.normal(jax.random.fold_in(key, i), shape) for i, shape in enumerate(shapes)]
        noises = jax.random.gumbel(length_key, (1, config.length)), jax.random.normal(key, (1, 15, 2)), *draws
        outputs = predictor.task.predict(*weights, {"ends": ends}, KEY)
        return noises, outputs, make_plan(config, "hierarchical", *weights, ends[0], KEY)

    noises, outputs, plan = jax.device_get(run(*predictor.task.for_inference(*predictor.local_weights())))
    gumbel, noise, *layers, segments = map(torch.tensor, noises)
    baseline, images = Tree(flat_weights(predictor)), torch.tensor(ends[0]).permute(0, 3, 1, 2)
    predicted = baseline.predict(images, gumbel, noise)
    assert predicted.end.item() == outputs["end"].item() == plan.end > 7  # Some leaves are frames.
    for key in ("frames", "nodes"):
        np.testing.assert_allclose(getattr(predicted, key).permute(0, 1, 3, 4, 2), outputs[key], atol=2e-5)
    for found, expected in zip(plan, baseline.plan(images, gumbel, layers, segments), strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5)
