import json
import time

import jax
import numpy as np
import pytest

from jvo.training import Callback, RunConfig, TrainConfig, train
from tests.training.toy import ToyConfig, examples, make_task


@pytest.mark.slow
def test_a_callback_gets_each_batchs_outputs_in_training_and_validation(runs):
    events, weights, task = [], {}, make_task(ToyConfig())

    def on_step(event):
        assert len(event.batch["x"]) == 6
        weights[event.step] = jax.tree.map(np.array, (event.predictor.params, event.predictor.model_state))

    runs.train(
        steps=3, batch_size=6, log_every=1, options={"callbacks": [Callback(on_step, on_batch=events.append)]}
    )
    trained, held_out = ([event for event in events if event.split == split] for split in ("train", "val"))
    assert [event.step for event in trained] == [1, 2, 3]
    assert np.concatenate([x.batch["index"] for x in trained]).tolist() == [
        7 * i % len(examples("train")["x"]) for i in range(18)
    ]
    assert [event.scalars["loss"] for event in trained] == [row["loss"] for row in runs.rows(split="train")]
    assert np.concatenate([event.batch["index"] for event in held_out]).tolist() == list(range(13))
    for event in [*trained[1:], *held_out]:
        expected = task.predict(*weights[event.step - (event.split == "train")], event.batch, None)
        np.testing.assert_allclose(event.outputs, expected, atol=1e-5)
    for event in held_out:
        assert event.scalars["loss"] == pytest.approx(
            np.mean((event.outputs - event.batch["y"]) ** 2), rel=1e-4
        )


@pytest.mark.slow
def test_the_report_says_how_long_the_step_waited_for_data(tmp_path, capsys):
    toy = make_task(ToyConfig())

    def dataset(split, cursor):
        return (time.sleep(0.1) or batch for batch in toy.dataset(split, cursor))

    config = RunConfig(out=tmp_path, train=TrainConfig(steps=12, batch_size=4, validate=False))
    train(toy._replace(dataset=dataset), config)
    record = json.loads((tmp_path / "run.json").read_text())
    assert 0 < (share := record["waiting_seconds"] / record["training_seconds"]) < 1
    assert "input wait" in capsys.readouterr().err
    train(toy, config)  # A finished run writes its report again.
    assert f"waited for data {share:.0%} of the time" in (tmp_path / "report.html").read_text()
