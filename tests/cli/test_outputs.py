"""No output changes how an input reads."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from jvo.cli.outputs import check_apart


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("frames", "outer/seq"):
        Path(folder).mkdir(parents=True)
    Path("outer/seq/images").symlink_to(tmp_path / "frames")
    Path("link").symlink_to("outer/seq")
    for number in range(3):
        cv2.imwrite(f"frames/{number}.png", np.zeros((48, 64), np.uint8))


@pytest.mark.parametrize(
    ("given", "out"),
    [
        *(("outer/seq", out) for out in ("outer/seq", "link", "link/../seq", "link/Depth", "frames")),
        ("outer", "outer"),
        ("outer", "outer/seq"),
        ("outer/seq/images", "outer/seq"),
        ("outer/seq/images", "outer/seq/right"),
    ],
)
def test_tracking_into_the_recording_is_refused(jvo, given, out):
    before = sorted(Path().rglob("*"))
    status, _, error = jvo("track", given, "--fov", 60, "--out", out)
    assert status == 2 and "would change how the input" in error
    assert sorted(Path().rglob("*")) == before


def test_predicting_into_the_input_is_refused(jvo):
    status, _, error = jvo("predict", "run", "frames", "--out", "frames")
    assert status == 2 and "would change how the input frames reads" in error


@pytest.mark.parametrize("out", ["outer/seq/result", "outer/seq/rgbd", "outer", "images"])
def test_other_folders_are_fine(out):
    assert check_apart(Path(out), [Path("outer/seq"), Path("clip.mp4")]) is None
