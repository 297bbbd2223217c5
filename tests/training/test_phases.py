import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jvo.errors import UserError
from jvo.training import Aux, Callback, OptimizerConfig, PhaseConfig, RunConfig, Task, TrainConfig, train
from jvo.training.storage.checkpoints import load_weights
from jvo.training.storage.resuming import check_config

TARGETS = {"a": 1.0, "b": -2.0}


def test_phases_follow_a_plain_loop_and_compile_once_each(tmp_path, caplog):
    traced = []

    def loss(params, state, batch, context):
        traced.append(context.phase.terms)
        w = params["w"] + context.phase.options.get("shift", 0)
        terms = {name: (w - target + batch) ** 2 for name, target in TARGETS.items()}
        return terms["a"], Aux(state, terms)

    task = Task(
        init=lambda key, batch: ({"w": jnp.zeros(()), "resting": jnp.ones(())}, {}),
        loss=loss,
        predict=None,
        splits=lambda: {"train": 4},
        dataset=lambda split, cursor: itertools.repeat(np.zeros(cursor.batch_size, np.float32)),
        phase_options=("shift",),
    )
    phases = [
        PhaseConfig(steps=3, terms={"a": 1}),
        PhaseConfig(steps=2, terms={"b": 1}, options={"shift": 0.5}),
        PhaseConfig(steps=2, terms={"a": 1}),
        PhaseConfig(steps=3, terms={"b": 1, "a": 2}, running_mean=2),
    ]
    optimizer = OptimizerConfig(
        name="sgd", momentum=0.5, learning_rate=0.1, schedule="linear", weight_decay=0.1
    )
    keys = TrainConfig(steps=12, phases=phases, batch_size=4, optimizer=optimizer)
    with jax.log_compiles():
        train(task, RunConfig(out=tmp_path, train=keys))

    w, velocities, history = 0.0, {}, {"a": [1, 1], "b": [1, 1]}
    by_step = [phase for phase in phases for _ in range(phase.steps)] + [phases[-1]] * 2
    for step, phase in enumerate(by_step):
        gradient = 0.0
        for name, factor in phase.terms.items():
            error = w + phase.options.get("shift", 0) - TARGETS[name]
            if phase.running_mean:
                factor /= np.mean(history[name][-2:])
                history[name].append(error**2)
            gradient += factor * 2 * error
        group = frozenset(phase.terms)
        velocities[group] = 0.5 * velocities.get(group, 0) + gradient
        w -= 0.1 * (1 - step / 12) * (velocities[group] + 0.1 * w)
    assert load_weights(tmp_path, 12)[0] == pytest.approx({"w": w, "resting": 1}, rel=1e-5)
    assert traced == [None, ("a",), ("b",), ("a", "b")]  # The first looks up the terms' names.
    # A step can also compile again from a cached trace, as when its arguments' sharding changes.
    assert caplog.text.count("Finished XLA compilation of jit(train_step)") == 3


def test_a_run_that_dies_in_any_phase_resumes_exactly(runs):
    phases = [
        {"steps": 3, "terms": {"fit": 1}},
        {"steps": 4, "terms": {"fit": 1, "size": 0.1}, "running_mean": 3, "options": {"floor": 2}},
        {"steps": 2, "terms": {"fit": 1}},
    ]
    keys = {"steps": None, "phases": phases, "log_every": 2, "evaluate_every": 9, "checkpoint_every": 1}
    runs.train("unbroken", **keys)

    def die(event):
        if event.step in deaths:
            deaths.remove(event.step)
            raise MemoryError

    deaths = [4, 7]  # So it resumes at the boundary, and within the combined phase.
    while deaths:
        with pytest.raises(MemoryError):
            runs.train(options={"callbacks": [Callback(on_step=die)]}, **keys)
    runs.train(**keys)
    runs.assert_identical("run", "unbroken")
    rows = runs.rows(split="train")
    assert [(row["step"], row["phase"], "size" in row) for row in rows] == [
        *[(2, 0, False), (3, 0, False)],
        *[(4, 1, True), (6, 1, True), (7, 1, True)],
        *[(8, 2, False), (9, 2, False)],
    ]
    assert all("fit/half" in row and "bits" not in row for row in rows)


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        ({"terms": {"fitt": 1}}, r"phases\[1\]: the task has no term 'fitt'. Did you mean 'fit'"),
        ({"options": {"flor": 1}}, "no option 'flor'. Did you mean 'floor'"),
        ({"running_mean": 3}, "Name them in `terms`"),
        ({"terms": {"fit": 0}}, r"phases\[1\].terms must be greater than 0"),
    ],
)
def test_a_wrong_phase_is_refused_before_the_first_step(runs, phase, message):
    with pytest.raises(UserError, match=message):
        runs.train(phases=[{"steps": 4}, {"steps": 1, **phase}])
    assert not (runs.root / "run/metrics.jsonl").exists()


def test_a_resumed_run_may_not_change_its_phases_though_they_may_have_gained_keys(tmp_path):
    (tmp_path / "config.yaml").write_text("train: {phases: [{steps: 2, terms: {a: 1}}]}")
    (tmp_path / "metrics.jsonl").write_text("{}")
    check_config(tmp_path, {"train": {"phases": [{"steps": 2, "terms": {"a": 1}, "new": None}]}}, [])
    with pytest.raises(UserError, match=r"train\.phases is"):
        check_config(tmp_path, {"train": {"phases": [{"steps": 2, "terms": {"a": 1, "b": 1}}]}}, [])
