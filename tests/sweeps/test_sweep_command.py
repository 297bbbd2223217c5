import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jvo.support import processes

# In place of `jvo train`, which takes seconds to start. Its loss is the width plus the seed.
TRAINER = """
import json, os, pathlib, signal, sys, time
keys = {k: json.loads(v) for k, v in (a.split("=", 1) for a in sys.argv[1:] if not a.startswith("-"))}
(out := pathlib.Path(keys["out"])).mkdir(exist_ok=True)
with open(out.parent / "started", "a") as file:
    print(out.name, os.environ["CUDA_VISIBLE_DEVICES"], file=file)
if keys["task.width"] == 13:
    sys.exit("error: unlucky")
if keys["task.width"] == 99:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit((out / "saved").touch() or 143))
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(30)
while keys["task.width"] == 7 and not (out.parent / "trial-2").exists():
    time.sleep(0.01)
(out / "results.json").write_text(json.dumps({"metrics": {"loss": keys["task.width"] + keys.get("seed", 0)}}))
"""


@pytest.fixture
def sweep(jvo, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    config = tmp_path / "toy.yaml"
    config.write_text("task: {name: 'tests.training.toy:make_task'}\ntrain: {steps: 20, batch_size: 8}")

    def call(text, *flags):
        (tmp_path / "sweep.yaml").write_text(text)
        return jvo("sweep", tmp_path / "sweep.yaml", "--config", config, "--out", tmp_path / "out", *flags)

    return call


@pytest.fixture
def started(tmp_path, monkeypatch):
    popen = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda c, **k: popen([sys.executable, "-c", TRAINER, *c[4:]], **k)
    )
    monkeypatch.setattr(processes, "find_devices", lambda: ["4", "5"])
    return lambda: sorted((tmp_path / "out" / "started").read_text().splitlines())


@pytest.mark.slow
def test_a_trial_is_a_real_run_with_its_values(sweep, tmp_path):
    status, out, _ = sweep("metric: mae\nparameters:\n  train.steps: [3]", "--devices", "0")
    results = json.loads((tmp_path / "out" / "trial-0" / "results.json").read_text())
    header, row = map(str.split, out.splitlines())
    assert (status, results["step"], header) == (0, 3, ["rank", "run", "mae", "train.steps"])
    assert row == ["1", "trial-0", f"{results['metrics']['mae']:.4g}", "3"]


def test_each_device_has_one_trial_and_a_sweep_resumes_and_grows(sweep, started):
    assert sweep("parameters: {task.width: [7, 2, 3]}")[0] == 0
    assert started() == ["trial-0 4", "trial-1 5", "trial-2 5"]  # The first holds its device to the end.
    status, out, _ = sweep("goal: max\nparameters: {task.width: [7, 2, 3, 5]}", "--json", "--devices", "9")
    assert (status, started()[3:]) == (0, ["trial-3 9"])
    assert [trial["score"] for trial in json.loads(out)["trials"]] == [7, 5, 3, 2]
    assert "other values in trial-0" in sweep("parameters: {task.width: [1]}")[2]
    assert "another config" in sweep("parameters: {task.width: [7]}", "train.steps=5")[2]
    assert "Did you mean 'loss'" in sweep("parameters: {task.width: [7]}", "--metric", "los")[2]


@pytest.mark.slow
def test_a_bayesian_sweep_follows_its_goal_and_goes_on_from_the_trials_in_its_folder(sweep, started):
    def widths(search, trials, high=900):
        space = {"task.width": {"min": 100, "max": high, "integer": True}}
        text = json.dumps({"search": search, "goal": "max", "parameters": space})
        status, out, error = sweep(text, "--json", "--trials", trials, "--devices", "0")
        rows = [] if status else json.loads(out)["trials"]
        return {int(row["runs"][0].removeprefix("trial-")): row["score"] for row in rows} or error

    drawn = widths("random", 6)  # What an earlier release made of a Bayesian search.
    first, second = widths("bayes", 9), widths("bayes", 14)
    assert (
        drawn.items() < first.items() < second.items() and len(started()) == len(set(second.values())) == 14
    )
    assert sum(second[number] > sorted(drawn.values())[3] for number in range(6, 14)) >= 5
    assert "other values in trial-" in widths("bayes", 15, high=500)


def test_repeats_are_averaged_over_seeds_and_a_failure_costs_only_its_trial(sweep, started):
    status, out, error = sweep("repeats: 3\nparameters: {task.width: [13, 4]}", "seed=10")
    assert [line.split() for line in out.splitlines()[1:]] == [
        ["1", "trial-1-*", "15", "1", "4"],
        ["-", "trial-0-*", "-", "-", "13"],
    ]
    assert status == 1 and "trial-0-2 failed: error: unlucky" in error and "3 of 6 runs failed" in error


def test_sigterm_lets_the_running_trial_save(sweep, started, tmp_path):
    with pytest.raises(SystemExit) as ending:
        sweep("parameters: {task.width: [99, 1]}", "--devices", "0")
    assert (ending.value.code, started()) == (128 + signal.SIGTERM, ["trial-0 0"])
    assert (tmp_path / "out" / "trial-0" / "saved").exists()


def test_a_wrong_value_or_a_used_folder_is_refused_before_any_run(sweep, tmp_path):
    status, _, error = sweep("parameters: {train.batch_size: [8, 0]}")
    assert status == 2 and "trial-1 (train.batch_size=0): train.batch_size must be" in error
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes.txt").touch()
    assert "is not a sweep" in sweep("parameters: {seed: [1]}")[2]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("visible", "gpus", "devices"), [("", 2, ["0", "1"]), ("6,3", 2, ["6", "3"]), ("", 0, [None])]
)
def test_gpus_keep_the_names_that_the_user_made_visible(monkeypatch, visible, gpus, devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(processes, "_COUNT_GPUS", f"print({gpus})")
    assert processes.find_devices() == devices
