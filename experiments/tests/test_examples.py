import json
from pathlib import Path

from experiments import horizon


def test_the_example_task_is_short_and_beats_its_baseline(jvo, tmp_path):
    source = Path(horizon.__file__)
    assert len(source.read_text().splitlines()) < 100
    assert jvo("--config", source.with_suffix(".yaml"), f"out={tmp_path}")[0] == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["metrics"]["error_deg"] < results["baselines"]["level_camera"]["error_deg"] / 5
