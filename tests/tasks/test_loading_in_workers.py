"""Each task's loader, with the files that it has open, can be handed to a worker."""

import numpy as np
import pytest

from jvo.data import Cursor
from jvo.data.workers.packing import pack, unpack
from jvo.recordings import open_recording
from jvo.tasks import load_experiment
from tests.tasks.test_stored_tasks import RUNS


def copied(value):
    return unpack(memoryview(b"".join(pack(value))))


@pytest.mark.slow
@pytest.mark.parametrize("run", [run for run in RUNS if run.name != "matches"], ids=lambda run: run.name)
def test_a_copy_of_a_tasks_loader_gives_the_same_examples(run, monkeypatch):
    monkeypatch.setattr(f"jvo.tasks.{run.name}.data.batches", lambda load, size, cursor: load)
    load = load_experiment(run / "config.yaml")[0].dataset("train", Cursor(0, 1, shuffle=True))
    first, copy = load(0, np.random.default_rng(0)), copied(load)
    np.testing.assert_equal(copy(0, np.random.default_rng(0)), first)
    np.testing.assert_equal(copy(1, np.random.default_rng(1)), load(1, np.random.default_rng(1)))


@pytest.mark.parametrize(
    "pattern", ["videos/*.mp4", "bags/raw.bag", "euroc/*/", "tum/*/", "kitti/sequences/00"]
)
def test_a_copy_of_a_recording_gives_the_same_frames(real_data, pattern):
    options = {"image_topic": "/spot/camera/hand_color/image"} if pattern.endswith(".bag") else {}
    recording = open_recording(min(real_data.glob(pattern)), **options)
    frame = recording.frame(0)  # It now has a place in its file.
    np.testing.assert_equal(copied(recording).frame(0), frame)
