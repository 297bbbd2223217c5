"""When the loop waits on the devices, and how far it runs ahead of them."""

import itertools
import signal
import threading
import time
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jvo.training import Aux, Callback, DivergedError, RunConfig, Task, TrainConfig, train
from jvo.training.loop import flight, loop
from jvo.training.storage.run_folder import saved_steps
from jvo.training.worker import Feed


class Spy:
    """Counts the steps given, and notes that count whenever the host reads a result."""

    def __init__(self):
        self.given, self.waits, self.batches, self.most_kept = 0, [], [], 0
        self.on_launch = lambda step: None

    def watch(self, prepare):
        spy = self

        class Result:
            def __init__(self, array):
                self.array, self.is_ready = array, array.is_ready

            def __array__(self, *_, **__):
                if spy.given not in spy.waits:
                    spy.waits.append(spy.given)
                return np.asarray(self.array)

        def watched(state, batch, news):
            self.batches.append(weakref.ref(batch))
            self.most_kept = max(self.most_kept, sum(ref() is not None for ref in self.batches))
            state, output = prepare(state, batch, news)()
            self.given += 1
            self.on_launch(self.given)
            return lambda: (state, jax.tree.map(Result, output))

        return watched


@pytest.fixture
def spy(monkeypatch):
    spy, compiled_ahead = Spy(), loop.compiled_ahead
    monkeypatch.setattr(loop, "compiled_ahead", lambda step: spy.watch(compiled_ahead(step)))
    monkeypatch.setattr(flight, "_MOST_SECONDS", 1e6)  # So that no count depends on the machine's speed.
    return spy


def run(out, callbacks=(), **keys):
    """Batch k holds the number k, which is also the loss of step k. It has 1 KiB on each device."""

    def loss(params, state, batch, context):
        return jnp.where(batch[:, 0] == 777, jnp.nan, batch[:, 0]) + 0 * params["w"], Aux(state, {})

    def dataset(split, cursor):
        for number in itertools.count(cursor.first_batch + 1):
            yield np.full((cursor.batch_size, 256), number, np.float32)

    task = Task(lambda key, batch: ({"w": jnp.zeros(())}, {}), loss, None, lambda: {"train": 4}, dataset)
    keys = {"batch_size": 4, "stall_seconds": 1e6, "evaluate_every": 10**6, "checkpoint_every": 10**6} | keys
    train(task, RunConfig(out=out, train=TrainConfig(**keys)), callbacks=callbacks)


def test_the_loop_waits_only_to_log_to_save_and_to_call_back(spy, runs):
    seen = []
    callback = Callback(on_step=lambda event: seen.append((event.step, event.scalars["loss"])), every=45)
    run(runs.root / "run", [callback], steps=80, log_every=20, checkpoint_every=50)
    # For a row it waits with the next step given already. The others need the state of their own step.
    assert spy.waits == [21, 41, 45, 50, 61, 80] and seen == [(45, 45)]
    assert [(row["step"], row["loss"]) for row in runs.rows()] == [(n, n - 9.5) for n in (20, 40, 60, 80)]


@pytest.mark.parametrize(("limit", "value", "most"), [("_MOST_STEPS", 9, 9), ("_MOST_BYTES", 5 * 1024, 5)])
def test_rare_logging_keeps_no_more_batches(spy, tmp_path, monkeypatch, limit, value, most):
    monkeypatch.setattr(flight, limit, value)
    run(tmp_path, steps=40, log_every=10**6)
    assert spy.most_kept == most


def test_a_step_that_diverges_among_others_is_named_and_never_saved(spy, tmp_path):
    with pytest.raises(DivergedError, match=r"step 777: the loss is not .* checkpoint of step 390 is kept"):
        run(tmp_path, steps=1000, log_every=10**6, checkpoint_every=390)
    assert spy.given == 780 and saved_steps(tmp_path) == [390]
    assert (np.load(tmp_path / "diverged-1/batch.npz")["batch"] == 777).all()


@pytest.mark.parametrize(("step_seconds", "latest"), [(10, 31), (0.1, 52)])
def test_a_signal_is_obeyed_within_two_slow_steps_or_two_seconds(
    spy, tmp_path, monkeypatch, step_seconds, latest
):
    class Clock:
        perf_counter = staticmethod(lambda: spy.given * step_seconds + 1e-9 * time.perf_counter())

    monkeypatch.setattr(flight, "time", Clock)
    monkeypatch.setattr(flight, "_MOST_SECONDS", 1.0)
    spy.on_launch = lambda step: step == 30 and signal.raise_signal(signal.SIGTERM)
    with pytest.raises(SystemExit):
        run(tmp_path, steps=1000, log_every=10**6)
    assert 30 < spy.given <= latest and saved_steps(tmp_path) == [spy.given]
    assert step_seconds > 1 or len(spy.waits) < 12


def test_waiting_for_a_batch_goes_uncounted_only_while_the_devices_are_busy():
    arrived, polls = threading.Event(), iter([True, True, False])
    with Feed((arrived.wait() for _ in itertools.count()), lambda batch: batch, 60) as feed:
        feed.wait_while(lambda: next(polls))
        assert not list(polls)
        feed.wait_while(lambda: arrived.set() or True)
        assert feed.next("input") is True
