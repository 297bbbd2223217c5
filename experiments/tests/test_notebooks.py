"""Each notebook runs in a real kernel, at a small size."""

import json
import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import nbclient
import nbformat
import numpy as np
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from jvo.tasks import load_experiment
from jvo.training import Results

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def tagged(notebook, tag):
    (cell,) = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


def output_of(name, parameters, folder):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    tagged(notebook, "parameters").source += f"\n{parameters}"
    nbclient.execute(notebook, cwd=folder, timeout=600)
    printed = "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))
    assert "found [CpuDevice" in printed
    return printed


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_output_is_stored(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


@pytest.mark.parametrize(
    ("present", "source", "requirement"),
    [
        (["nvidia-smi", "jax_cuda13_plugin"], "git+https://host/jvo", "jvo[cuda13] @ git+https://host/jvo"),
        (["nvidia-smi", "jax_cuda12_plugin"], "/my files/a.whl", "jvo[cuda] @ file:///my%20files/a.whl"),
        (["libtpu"], "/jvo", "jvo[tpu] @ file:///jvo"),
        (["jax_cuda13_plugin"], "/jvo", "jvo @ file:///jvo"),
    ],
)
def test_the_extra_suits_the_runtime(present, source, requirement, monkeypatch):
    (cell,) = {tagged(nbformat.read(path, as_version=4), "install").source for path in NOTEBOOKS}
    lines = []
    shell = SimpleNamespace(run_line_magic=lambda name, line: lines.append(f"{name} {line}"))
    code, names = TransformerManager().transform_cell(cell), {"SOURCE": source, "get_ipython": lambda: shell}
    with monkeypatch.context() as patch:
        for finder in ("shutil.which", "importlib.util.find_spec"):
            patch.setattr(finder, lambda name: name in present or None)
        exec(code, names)
    assert [line.format(**names) for line in lines] == [f'pip install --quiet "{requirement}"']
    project = tomllib.loads((FOLDER.parents[1] / "pyproject.toml").read_text())["project"]
    assert names["extra"].strip("[]") in ["", *project["optional-dependencies"]]


def test_track(tmp_path):
    printed = output_of("track", "FRAMES = 40", tmp_path)
    assert float(re.search(r"ATE.*?(\d+\.\d+)", printed)[1]) < 0.02  # Along a metre.


def test_train(tmp_path):
    keys = [
        "train.steps=2",
        "train.batch_size=4",
        "task.rooms={train: 1, val: 1, steps: 6}",
        "task.model.warps=1",
    ]
    assert re.search(r"^action_mean .* rad\n", output_of("train", f"KEYS += {keys}", tmp_path), re.M)
    assert (tmp_path / "runs/rooms/report.html").exists()


def test_own_task(tmp_path):
    assert "k1 is -0.250" in output_of("own_task", "", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("system", ["pairs", "sequences", "prediction", "keypoints", "watershed"])
def test_a_systems_notebook_shows_and_predicts(system, monkeypatch, capsys, tmp_path):
    """In this process, and with a stored run in the place of training, which the tasks' own tests cover."""
    run, shown = FOLDER.parents[1] / "tests/tasks/stored/format1" / system, []
    stored = json.loads((run / "results.json").read_text())
    results = Results(stored["metrics"], stored["baselines"], {"A picture": np.zeros((2, 2, 3), np.uint8)})
    monkeypatch.setattr("jvo.training.train", lambda task, config: results)
    monkeypatch.setattr("IPython.display.display", shown.append)
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    names = {}
    for cell in nbformat.read(FOLDER / f"{system}.ipynb", as_version=4).cells:
        if cell.cell_type == "code":
            exec(TransformerManager().transform_cell(cell.source), names)
        if "parameters" in cell.metadata.get("tags", ()):
            assert load_experiment(names["CONFIG"])[0].config["name"] == system
            names["CONFIG"] = run / "config.yaml"
    assert shown and re.search(
        r"^model +\w+ \d.*^A picture.*^predicted", capsys.readouterr().out, re.M | re.S
    )
