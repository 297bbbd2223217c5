"""`jvo track` on several recordings. The sweep's tests start real processes, and send them signals."""

import contextlib
import io
import json
import shutil
import subprocess

import filelock
import numpy as np
import pytest

from jvo.cli import run
from jvo.recordings.rendered import make_room, write_recording
from jvo.slam import finishing
from jvo.support import processes
from tests.tracking.scenes import CAMERA, pose

FLAGS = "--no-loops", "--start=0", "pose.dense_depth_weight=0.5"


class Process:
    """Runs the command in this process, where the tracker is loaded."""

    def __init__(self, command, *, stdout, **_):
        with contextlib.redirect_stdout(log := io.StringIO()), contextlib.redirect_stderr(log):
            self.returncode = run(command[3:])
        stdout.write(log.getvalue().encode())

    def poll(self):
        return self.returncode


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for scene, step in ("chess", 0.05), ("fire", -0.03):
        path = np.array([pose(x=step * k, y=0.01 * k**2) for k in range(4)])
        write_recording(folder / scene / "seq-01", make_room(0), path, CAMERA)
    return folder


@pytest.fixture
def track(jvo, rendered, tmp_path, monkeypatch):
    shutil.copytree(rendered, tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "Popen", Process)
    monkeypatch.setattr(processes, "find_devices", lambda: [None])
    monkeypatch.setattr(finishing, "tracking_page", lambda *_: "")
    return lambda *words: jvo("track", *words, "--out", "out")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_failure_stops_no_other_and_the_same_command_finishes_the_table(track, jvo, tmp_path):
    def table():
        status, out, err = jvo("table", "--truth", "data", "out", "--json")
        assert status == 0, err
        return json.loads(out)["methods"][0]["sequences"]

    good = (image := tmp_path / "data/chess/seq-01/images/000003.png").read_bytes()
    image.write_bytes(b"damaged")
    status, out, err = track("data/chess/seq-01", "data/fire/seq-01", *FLAGS)
    assert (status, out) == (2, "out/fire/seq-01: tracked, 4 frames, 0 lost\n")
    assert "chess/seq-01 failed: " in err and "000003.png" in err and "1 of 2 recordings failed" in err
    assert table()["chess/seq-01"]["status"] != "whole"
    unfinished, done = (contents(tmp_path / "out" / scene / "seq-01") for scene in ("chess", "fire"))

    image.write_bytes(good)
    status, out, _ = track("data/chess/seq-01", "data/fire/seq-01", *FLAGS)
    assert (status, "fire/seq-01: done already" in out, "chess/seq-01: tracked" in out) == (0, True, True)
    assert contents(tmp_path / "out/.unfinished/chess/seq-01/1") == unfinished
    assert contents(tmp_path / "out/fire/seq-01") == done
    assert [(len(cell["runs"]), cell["value"] < 0.003) for cell in table().values()] == [(1, True)] * 2


def test_another_result_is_never_taken_for_done(track, jvo, rendered, tmp_path):
    assert jvo("track", "data/chess/seq-01", *FLAGS, "--out", "out/chess/seq-01")[0] == 0
    before, command = contents(tmp_path / "out/chess/seq-01"), ["data/chess/seq-01", "--jobs=1", *FLAGS]
    shutil.copytree(rendered / "fire", "other/chess")
    for words, cause in [
        (command[:-1], "its pose.dense_depth_weight is 0.5, not"),
        ([*command, "--mode=mono"], "its requested_mode is None, not mono"),
        ([*command, "--stride=2"], "its selection is"),
        (["other/chess/seq-01", *command[1:]], "its input is"),
    ]:
        status, _, err = track(*words)
        assert status == 2 and cause in err
    shutil.copytree(rendered / "chess", "data/chess", dirs_exist_ok=True)
    assert "done already" in track(*command)[1]
    shutil.copy(rendered / "fire/seq-01/images/000002.png", "data/chess/seq-01/images")
    assert "have changed since" in track(*command)[2]
    readings = np.random.default_rng(0).normal([0, 0, 0, 0, 0, 9.8], 0.01, (200, 6))
    np.savetxt("data/chess/seq-01/imu.csv", np.column_stack([np.arange(200) / 200 - 0.3, readings]))
    assert "the IMU of data/chess/seq-01 has changed" in track(*command)[2]
    assert contents(tmp_path / "out/chess/seq-01") == before


def test_what_is_not_its_own_is_never_moved(track, jvo, tmp_path):
    (tmp_path / "out/fire/seq-01").mkdir(parents=True)
    (tmp_path / "out/fire/seq-01/notes.txt").touch()
    both = "data/chess/seq-01", "data/fire/seq-01"
    assert "holds notes.txt" in track(*both)[2]
    assert "would change how the input" in jvo("track", *both, "--out", "data")[2]
    with filelock.FileLock(tmp_path / "out/.lock"):
        assert "another `jvo track`" in track(*both)[2]
    assert not list(tmp_path.glob("*/.unfinished"))


def test_jobs_share_the_devices_in_turn(track, monkeypatch):
    monkeypatch.setattr(processes, "run_jobs", lambda jobs, devices, finished: print(*devices))
    assert track("a", "b", "c", "d", "--devices=4,6", "--jobs=3")[1] == "4 6 4\n"
    assert track("a", "b", "c", "d", "--devices=4,6")[1] == "4 6\n"
