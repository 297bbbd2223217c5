"""Each notebook runs in a real kernel, at a small size."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[2] / "experiments" / "notebooks"


def output_of(name, parameters, folder):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    (cell,) = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    cell.source += f"\n{parameters}"
    nbclient.execute(notebook, cwd=folder, timeout=600)
    return "".join(output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", ()))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_no_output_is_stored(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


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
