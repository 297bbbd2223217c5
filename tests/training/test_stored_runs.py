"""A run of each stored format, as the release that brought it wrote it. These folders are never remade."""

import json
import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("stored/*")), ids=lambda path: path.name)
def test_a_stored_run_scores_the_same_and_continues(jvo, stored, tmp_path):
    run, results = (
        shutil.copytree(stored, tmp_path / "run"),
        json.loads((stored / "results.json").read_text()),
    )
    assert json.loads(jvo("test", run, "--json")[1])["metrics"] == pytest.approx(results["metrics"], rel=1e-4)
    status, _, err = jvo("--config", run / "config.yaml", "train.steps=6")
    assert status == 0 and f"at step {results['step']} of 6" in err
    assert (run / "metrics.jsonl").read_text().startswith((stored / "metrics.jsonl").read_text())
