import json

import jax
import numpy as np
import pytest

from jvo.training import OptimizerConfig, RunConfig, TrainConfig, train
from jvo.training.storage import checkpoints
from tests.training.toy import ToyConfig, make_task


class Runs:
    """Trains the toy task in named folders, and reads what the runs left there."""

    def __init__(self, root):
        self.root = root

    def train(self, name="run", toy=None, optimizer=None, options=None, seed=0, **keys):
        keys = {
            "steps": 12,
            "batch_size": 8,
            "log_every": 3,
            "evaluate_every": 4,
            "checkpoint_every": 4,
        } | keys
        optimizer = OptimizerConfig(**{"learning_rate": 0.05} | (optimizer or {}))
        config = RunConfig(out=self.root / name, seed=seed, train=TrainConfig(optimizer=optimizer, **keys))
        return train(make_task(ToyConfig(**toy or {})), config, **options or {})

    def weights(self, name="run", checkpoint="latest"):
        return checkpoints.load_weights(self.root / name, checkpoints.find(self.root / name, checkpoint))

    def rows(self, name="run", split=None):
        rows = map(json.loads, (self.root / name / "metrics.jsonl").read_text().splitlines())
        return [row for row in rows if split in (None, row["split"])]

    def snapshot(self, name="run"):
        files = (path for path in (self.root / name).rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(self.root / name): path.read_bytes() for path in files}

    def assert_identical(self, a, b):
        jax.tree.map(np.testing.assert_array_equal, self.weights(a), self.weights(b))
        for file in ("metrics.jsonl", "results.json"):
            assert (self.root / a / file).read_text() == (self.root / b / file).read_text()


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)
