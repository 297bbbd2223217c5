"""Offline only, in a process of its own in which any use of the network is an error."""

import importlib.util
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

PROGRAM = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("network:", event, arguments, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(refuse)
from jvo.cli import run

assert run([*sys.argv[1:], "--comet", "online"]) == 2
assert run([*sys.argv[1:], "--comet", "offline", "train.steps=4"]) == 0
assert run([*sys.argv[1:], "--comet", "offline", "train.steps=6"]) == 0
"""


def test_an_offline_run_holds_its_config_scores_and_pictures_and_resumes_under_one_key(tmp_path):
    if not importlib.util.find_spec("comet_ml"):
        pytest.skip("needs the comet extra")
    config = tmp_path / "toy.yaml"
    config.write_text(
        "task.name: tests.training.toy:make_task\ntrain: {batch_size: 8, log_every: 2}\nout: run"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("COMET")}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", PROGRAM, "--config", config]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "error: Comet has no API key" in done.stderr

    keys, messages = set(), []
    for path in (tmp_path / "run" / "comet").glob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            keys.add(json.loads(archive.read("experiment.json"))["offline_id"])
            messages += map(json.loads, archive.read("messages.json").splitlines())
    payloads = [message["payload"] for message in messages]
    metrics = {(m["metricName"], m["step"]): m["metricValue"] for p in payloads if (m := p.get("metric"))}
    parameters = {m["paramName"]: m["paramValue"] for p in payloads if (m := p.get("param"))}
    assert len(keys) == 1
    assert sorted(step for name, step in metrics if name == "train/loss") == [2, 4, 6]
    assert (
        metrics["val/mae", 6] == json.loads((tmp_path / "run" / "results.json").read_text())["metrics"]["mae"]
    )
    assert (int(parameters["train.batch_size"]), int(parameters["task.width"])) == (8, 6)
    assert sum(message["type"] == "file_upload" for message in messages) == 2
