from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

from jvo.errors import UserError
from jvo.training import OptimizerConfig, TrainConfig
from jvo.training.config import make_plan
from jvo.training.optimizer import make_optimizer, make_schedule, select_paths

PLAN = make_plan(TrainConfig(steps="10 epochs", batch_size=8), 77)  # Ten steps in an epoch.


def descend(config, grads):
    optimizer = make_optimizer(config, make_schedule(config, PLAN), ["w"])
    params, update = {"w": np.ones(3, np.float32)}, jax.jit(optimizer.update)
    state = optimizer.init(params)
    for grad in grads:
        updates, state = update({"w": grad}, state, params)
        params = optax.apply_updates(params, updates)
    return params["w"]


@pytest.mark.parametrize(
    ("ours", "peer", "theirs"),
    [
        ({"name": "adam", "weight_decay": 0.1}, "AdamW", {"weight_decay": 0.1}),
        ({"name": "adam", "weight_decay": 0.1, "decoupled_decay": False}, "Adam", {"weight_decay": 0.1}),
        ({"name": "radam", "betas": (0.8, 0.9)}, "RAdam", {"betas": (0.8, 0.9)}),
        ({"name": "adagrad", "eps": 1e-10}, "Adagrad", {}),
        ({"name": "rmsprop", "betas": (0, 0.99), "momentum": 0.5}, "RMSprop", {"momentum": 0.5}),
        ({"name": "sgd", "momentum": 0.9}, "SGD", {"momentum": 0.9}),
    ],
)
def test_updates_equal_pytorch(ours, peer, theirs):
    torch = pytest.importorskip("torch")
    grads = np.random.default_rng(0).normal(size=(12, 3)).astype(np.float32)
    weight = torch.ones(3, requires_grad=True)
    optimizer = getattr(torch.optim, peer)([weight], lr=0.01, **theirs)
    for grad in grads:
        weight.grad = torch.tensor(grad)
        optimizer.step()
    np.testing.assert_allclose(
        descend(OptimizerConfig(learning_rate=0.01, **ours), grads), weight.detach(), atol=1e-5
    )


def test_clipping_and_exemption_from_decay():
    config = OptimizerConfig(name="sgd", learning_rate=1, clip_norm=1, weight_decay=0.5)
    np.testing.assert_allclose(descend(config, [np.float32([3, 4, 0])]), [-0.1, -0.3, 0.5], atol=1e-6)
    exempt, halved = replace(config, no_decay=("w",)), replace(config, decay_factors=(("w", 0.5),))
    np.testing.assert_allclose(descend(exempt, [np.float32([3, 4, 0])]), [0.4, 0.2, 1], atol=1e-6)
    np.testing.assert_allclose(descend(halved, [np.float32([3, 4, 0])]), [0.15, -0.05, 0.75], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"warmup": "0.4 epochs"}, {0: 0.25, 3: 1, 99: 1}),
        ({"schedule": "cosine", "final_share": 0.2}, {0: 1, 50: 0.6, 100: 0.2}),
        ({"schedule": "linear"}, {25: 0.75}),
        (
            {"warmup": 40, "milestones": ("2 epochs", 50), "milestone_factor": 0.5},
            {19: 0.5, 39: 0.5, 50: 0.25},
        ),
    ],
)
def test_schedules(options, rates):
    schedule = make_schedule(OptimizerConfig(learning_rate=1, **options), PLAN)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates)


def test_patterns_match_whole_names():
    paths = ["encoder/conv/kernel", "encoder/conv/bias", "encoder2/bias"]
    assert select_paths(paths, ["encoder"], "k") == set(paths[:2])
    assert select_paths(paths, ["*/bias"], "k") == set(paths[1:])
    with pytest.raises(UserError, match=r"k: no parameter is under 'encodr'\. Did you mean 'encoder'"):
        select_paths(paths, ["encodr"], "k")
