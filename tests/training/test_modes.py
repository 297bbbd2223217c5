"""The keys for timing and debugging a run."""

import json
import re

import numpy as np
import pytest

from jvo.data import Cursor
from jvo.training import RunConfig, TrainConfig, load_predictor, train
from jvo.training.logs.board import Board
from jvo.training.loop.modes import with_modes
from tests.training.toy import ToyConfig, examples, make_task


def test_a_run_without_validation_has_training_rows_only(runs):
    results = runs.train(validate=False, steps=4)
    assert {row["split"] for row in runs.rows()} == {"train"}
    assert results.metrics == json.loads((runs.root / "run/results.json").read_text())["metrics"] == {}


def test_random_data_reads_one_batch_and_keeps_its_shapes_and_indices():
    task, read = make_task(ToyConfig()), []
    real = {"pixels": np.zeros((4, 8), np.uint8), "x": np.ones((4, 3), np.float32), "index": np.arange(4)}
    task = task._replace(dataset=lambda split, cursor: (read.append(n) or real for n in range(9)))
    timed = with_modes(task, TrainConfig(random_data=True))
    batches = iter(timed.dataset("train", Cursor(0, 4)))
    last = [next(batches) for _ in range(20)][-1]
    assert read == [0] and list(timed.splits()) == ["train"]
    assert {k: (x.shape, x.dtype) for k, x in last.items()} == {
        k: (x.shape, x.dtype) for k, x in real.items()
    }
    assert last["pixels"].std() > 0 and last["x"].std() > 0 and list(last["index"]) == [0, 1, 2, 3]


def test_passes_are_timed_once(runs, capsys):
    runs.train(steps=4, accumulate=2, time_passes=True, validate=False)
    pattern = r"inference_seconds (\S+)  forward_seconds (\S+)  backward_seconds (\S+)"
    ((inference, forward, backward),) = re.findall(pattern, capsys.readouterr().err)
    assert float(inference) > 0 and float(forward) > 0 and float(backward) >= 0


def test_pictures_are_logged_at_the_first_evaluation_of_each_interval(runs, monkeypatch):
    steps = []
    monkeypatch.setattr(Board, "image", lambda self, tag, pixels, step: steps.append(step))
    runs.train(steps=14, evaluate_every=2, pictures_every="1 epoch")  # Five steps.
    assert steps == [6, 10, 14]


def test_without_jit_the_loss_runs_as_python_at_every_step(tmp_path):
    def run(name, jit):
        calls = []

        def loss(params, state, batch, context):
            calls.append(context.step)
            return task.loss(params, state, batch, context)

        keys = TrainConfig(steps=2, batch_size=4, log_every=1, validate=False, jit=jit)
        train(task._replace(loss=loss), RunConfig(out=tmp_path / name, train=keys))
        return len(calls), json.loads((tmp_path / name / "metrics.jsonl").read_text().splitlines()[-1])[
            "loss"
        ]

    task = make_task(ToyConfig(batch_norm=False))
    (traced, expected), (called, loss) = run("compiled", True), run("eager", False)
    assert (traced, called) == (1, 2) and loss == pytest.approx(expected, rel=1e-4)


def test_a_preview_scores_the_start_of_val_and_shows_a_batch_of_each_split(tmp_path, monkeypatch):
    def illustrate(predictor, batch):
        return {"first index": np.full((1, 1, 3), batch["index"][0], np.uint8)}

    def dataset(split, cursor):
        opened.append(split)
        return toy.dataset(split, cursor)

    shown, opened, toy = [], [], make_task(ToyConfig())
    task = toy._replace(illustrate=illustrate, dataset=dataset, evaluate=None)
    monkeypatch.setattr(
        Board,
        "image",
        lambda self, tag, pixels, step: shown.append((step, tag, pixels.max())),
    )
    config = RunConfig(out=tmp_path, train=TrainConfig(steps=3, batch_size=4, preview_every=3))
    train(task, config)
    assert opened.count("val") == 2  # For both previews, and for the evaluation.
    assert shown == [  # Training takes every seventh of 40 examples.
        *[(1, "train/first index", 0), (1, "preview/first index", 0)],
        *[(3, "train/first index", 8 * 7 % 40), (3, "preview/first index", 0)],
    ]
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    errors = (load_predictor(task, config)(val := examples("val")) - val["y"]) ** 2
    assert [row["loss"] for row in rows if row["split"] == "preview"][1] == pytest.approx(errors[:8].mean())
