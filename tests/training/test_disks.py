"""A full disk, a folder that cannot be written and a damaged checkpoint."""

import shutil
from pathlib import Path

import pytest

from jvo.training.storage import run_folder
from tests.disks import files_of_at_most

CONFIG = """
task: {name: "tests.training.toy:make_task", width: 3000}
train: {steps: 4, batch_size: 8, log_every: 1, evaluate_every: 2}
"""


@pytest.fixture
def train(jvo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.yaml").write_text(CONFIG)
    return lambda *arguments: jvo("--config", "run.yaml", *arguments)


def test_a_full_disk_and_a_damaged_checkpoint_cost_nothing_but_time(train, jvo, runs, caplog):
    assert train("out=whole")[0] == train("out=run", "train.steps=2")[0] == 0
    with files_of_at_most(20_000):
        status, _, error = train("out=run")
    assert status == 2 and "checkpoints/4: cannot be written (File too large" in error
    assert "resumes from step 2" in error and "Traceback" not in error + caplog.text
    assert train("out=run")[0] == 0
    runs.assert_identical("run", "whole")

    files = [path for path in Path("run/checkpoints/4/weights").rglob("*") if path.is_file()]
    data = bytearray((largest := max(files, key=lambda path: path.stat().st_size)).read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)
    status, _, error = jvo("test", "run", "--checkpoint", "latest")
    assert status == 2 and "checkpoints/4: cannot be read" in error and "--checkpoint 2" in error
    Path("run/checkpoints/4/evaluated.json").write_text("{")
    shutil.rmtree("run/checkpoints/4/record")
    assert "--checkpoint 2" in train("out=run")[2]
    assert train("out=run", "--checkpoint", "2")[0] == 0
    runs.assert_identical("run", "whole")
    assert run_folder.saved_steps(Path("run/superseded-2")) or run_folder.saved_steps(
        Path("run/superseded-1")
    )


def test_a_folder_that_cannot_be_made_is_named(train):
    status, _, error = train("out=run.yaml/run")
    assert status == 2 and "run.yaml/run: cannot be created" in error
