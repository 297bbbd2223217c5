import json
import shutil
import signal

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from jvo.errors import UserError
from jvo.training import Callback, RunConfig, StallError, TrainConfig, train
from jvo.training.storage import resuming, run_folder
from tests.training.toy import ToyConfig, make_task

DROPOUT = {"dropout": 0.3}


def test_a_run_learns_and_leaves_its_files(runs, capsys):
    events = []
    callback = Callback(lambda e: events.append(e.step), lambda e: events.append((e.step, e.split)))
    results = runs.train(
        toy={"batch_norm": False},
        steps="12 epochs",
        evaluate_every="6 epochs",
        options={"callbacks": [callback]},
    )
    run = runs.root / "run"
    assert results.metrics["mae"] < 0.5 * results.baselines["zero"]["mae"]
    assert json.loads((run / "results.json").read_text()) == {
        "step": 60,
        "metrics": results.metrics,
        "baselines": results.baselines,
    }
    assert events == [*range(1, 31), (30, "val"), *range(31, 61), (60, "val")]
    assert [row["step"] for row in runs.rows(split="train")] == list(range(3, 61, 3))
    record = json.loads((run / "run.json").read_text())
    assert (record["format_version"], record["parameters"]) == (1, 3 * 6 + 6 + 7)
    report = (run / "report.html").read_text()
    assert "&lt;b&gt;" in report and "<b>" not in report and "http" not in report.partition("base64")[0]
    assert {"train/loss", "val/mae", "time/examples_per_second", "val/_b_"} <= board_tags(run)
    printed = capsys.readouterr()
    assert not printed.out
    for text in ("step 30  train ", "step 30  val ", "examples/s", "input wait", "ETA", "4 cpu devices"):
        assert text in printed.err


def board_tags(run):
    data, tags = next(run.glob("tensorboard/events*")).read_bytes(), set()
    while data:  # A record is its length in 8 bytes, a checksum, the event and another checksum.
        length = int.from_bytes(data[:8], "little")
        tags.update(value.tag for value in Event.FromString(data[12 : 12 + length]).summary.value)
        data = data[16 + length :]
    return tags


def test_resuming_raising_the_steps_and_rewinding_equal_an_unbroken_run(runs, monkeypatch):
    runs.train("whole", DROPOUT, steps=24)
    monkeypatch.setenv("TOY_SIGNAL", "SIGINT@5")
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        runs.train("parts", DROPOUT, checkpoint_every=100)
    assert 3 < run_folder.saved_steps(runs.root / "parts")[-1] < 12
    assert signal.getsignal(signal.SIGINT) is handler
    monkeypatch.delenv("TOY_SIGNAL")
    runs.train("parts", DROPOUT)
    runs.train("parts", DROPOUT, steps=24, keep_last="all")
    runs.assert_identical("whole", "parts")

    runs.train("parts", DROPOUT, steps=24, keep_last="all", options={"checkpoint": 16})
    runs.assert_identical("whole", "parts")
    assert run_folder.saved_steps(runs.root / "parts/superseded-1") == [20, 24]
    with pytest.raises(UserError, match='keep_last is "all" there, and 2 here'):
        runs.train("parts", DROPOUT, steps=24)
    runs.train("parts", DROPOUT, steps=24, keep_last="all")
    runs.assert_identical("whole", "parts")


def test_a_run_that_dies_in_an_evaluation_loses_no_training(runs):
    runs.train("whole", monitor="mae")
    with pytest.raises(UserError, match="Did you mean 'mae'"):
        runs.train("parts", monitor="mea")
    assert run_folder.saved_steps(runs.root / "parts") == [4]
    steps = []
    runs.train(
        "parts", monitor="mae", options={"callbacks": [Callback(lambda event: steps.append(event.step))]}
    )
    assert steps == list(range(5, 13))
    runs.assert_identical("whole", "parts")


def test_a_section_that_was_null_is_a_conflict(tmp_path):
    (tmp_path / "metrics.jsonl").write_text("{}")
    (tmp_path / "config.yaml").write_text("task: {online: null, cache: 1}")
    resuming.check_config(tmp_path, {"task": {"online": None, "cache": 2, "newer": 1}}, ["task.cache"])
    with pytest.raises(UserError, match=r"task\.online is null there"):
        resuming.check_config(tmp_path, {"task": {"online": {"buffer": 8}, "cache": 1}}, [])


def test_a_copy_of_a_run_continues_in_its_own_folder(runs, jvo):
    (runs.root / "toy.yaml").write_text("task.name: tests.training.toy:make_task\ntrain.steps: 2")
    assert jvo("--config", runs.root / "toy.yaml", f"out={runs.root / 'run'}")[0] == 0
    before, copy = runs.snapshot(), shutil.copytree(runs.root / "run", runs.root / "copy")
    assert jvo("--config", copy / "config.yaml", "train.steps=3")[0] == 0
    assert runs.snapshot() == before and run_folder.saved_steps(copy)[-1] == 3
    status, _, err = jvo("test", copy, "task.width=7")
    assert status == 2 and "do not fit the keys given" in err


def test_nothing_overwrites_a_run(runs):
    runs.train()
    before = runs.snapshot()
    with pytest.raises(UserError, match=r"seed is 0 there, and 1 here.*--restart"):
        runs.train(seed=1)
    with pytest.raises(UserError, match=r"task\.width is 6 there"):
        runs.train(toy={"width": 7})
    with pytest.raises(UserError, match=r"at step 12, past train\.steps"):
        runs.train(steps=8)
    with pytest.raises(UserError, match="no checkpoint '5'"):
        runs.train(options={"checkpoint": 5})
    for restart in (False, True):
        with (
            run_folder.claim(runs.root / "run", restart=False),
            pytest.raises(UserError, match="another process"),
        ):
            runs.train(steps=20, options={"restart": restart})
    assert runs.snapshot() == before
    runs.train(seed=1, steps=1, options={"restart": True})
    assert runs.snapshot("run.old-1") == before


@pytest.mark.parametrize("restart", [False, True])
def test_a_folder_of_other_things_is_left_alone(runs, restart):
    (runs.root / "run").mkdir()
    (runs.root / "run/config.yaml").write_text("mine")
    with pytest.raises(UserError, match="is not a jvo run"):
        runs.train(options={"restart": restart})
    assert [path.name for path in (runs.root / "run").iterdir()] == ["config.yaml"]


@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({}, [4, 8, 12]),
        ({"keep_last": 1, "keep_best": False}, [12]),
        ({"keep_last": 0, "keep_best": False, "keep_every": "1 epoch"}, [5, 10]),
        ({"keep_last": 0, "keep_best": False}, []),
    ],
)
def test_which_checkpoints_are_kept(runs, keys, kept):
    # The count never changes, so the first evaluation stays the best.
    runs.train(monitor="count", **keys)
    assert sorted(int(path.name) for path in runs.root.glob("run/checkpoints/*")) == kept
    if 12 not in kept:
        with pytest.raises(UserError, match="kept no checkpoint"):
            runs.train(monitor="count", **keys)
    if kept == [5, 10]:
        before = runs.snapshot()
        runs.train(monitor="count", steps=10, options={"checkpoint": 10}, **keys)
        assert runs.snapshot("run/superseded-1").items() <= before.items()
        assert len(runs.rows("run/superseded-1")) == 7


def test_early_stopping_reports_the_best_weights(runs):
    for _ in range(2):  # The same command again trains no further.
        results = runs.train(steps=100, patience=2, min_delta=1e3, monitor="mae", monitor_mode="max")
        validations = runs.rows(split="val")
        assert [row["step"] for row in validations] == [4, 8, 12]
        assert results.metrics["mae"] == validations[0]["mae"]


def test_a_start_from_another_runs_weights(runs):
    runs.train("first")
    runs.train("second", steps=2, init_from=runs.root / "first", frozen=("encoder", "norm"), seed=5)
    first, second = runs.weights("first", "best")[0], runs.weights("second")[0]
    jax.tree.map(np.testing.assert_array_equal, first["encoder"], second["encoder"])
    assert 0 < np.abs(first["head"]["kernel"] - second["head"]["kernel"]).max() < 0.11
    with pytest.raises(UserError, match=r"is \(6,\) there, and \(7,\) here"):
        runs.train("third", {"width": 7}, init_from=runs.root / "first")


def test_stalled_input_stops_the_run(runs):
    with pytest.raises(StallError, match="input for step 6 stalled for over 4 s"):
        runs.train(toy={"hang": "input"}, stall_seconds=4)
    assert run_folder.saved_steps(runs.root / "run") == [4]


def test_a_damaged_or_newer_run_is_named(runs):
    runs.train(steps=1)
    for path in runs.root.glob("run/checkpoints/1/weights/**/*"):
        if path.is_file():
            path.write_bytes(b"x")
    with pytest.raises(UserError, match="checkpoints/1: cannot be read"):
        runs.train(steps=2)
    (runs.root / "run/run.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="Upgrade jvo"):
        runs.train(steps=2)


def test_a_start_from_another_run_keeps_the_state_that_describes_its_own_data(runs, tmp_path):
    def with_state(**own):
        def init(key, batch):
            params, state = toy.init(key, batch)
            return params, state | {name: {"value": np.float32(value)} for name, value in own.items()}

        return toy._replace(init=init, own_state=("a", "b", "c"), evaluate=None)

    toy, keys = make_task(ToyConfig(batch_norm=False)), {"steps": 1, "batch_size": 4, "validate": False}
    train(with_state(a=1, b=2, kept=3), RunConfig(out=tmp_path / "first", train=TrainConfig(**keys)))
    second = TrainConfig(**keys, init_from=tmp_path / "first")
    train(with_state(b=4, c=5, kept=6), RunConfig(out=tmp_path / "second", train=second))
    assert {name: x["value"] for name, x in runs.weights("second")[1].items()} == {"b": 4, "c": 5, "kept": 3}
