"""The manual's links lead somewhere, it names the trainer's keys, and its example task trains."""

import json
import re
from pathlib import Path

import pytest

from jvo.config.schema import to_plain
from jvo.config.settings import flatten
from jvo.tasks.pairs import PairsConfig
from jvo.training import TrainConfig

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "experiments/README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("config", "pages"),
    [(TrainConfig(), ["training"]), (PairsConfig(), ["pairs", "pointgoal", "learning-and-geometry"])],
)
def test_every_key_is_described(config, pages):
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in pages)
    assert [
        key for key in flatten(to_plain(config)) if not re.search(rf"[`.]{key.split('.')[-1]}[`=]", text)
    ] == []


@pytest.mark.slow
def test_the_example_task_trains(jvo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.py").write_text(
        re.search(r"`line.py`:\n\n```python\n(.*?)```", (ROOT / "docs/own-task.md").read_text(), re.S)[1]
    )
    Path("line.yaml").write_text(
        'task: {name: "line:make_task", slope: 3}\ntrain.optimizer.learning_rate: 0.1'
    )
    assert jvo("--config", "line.yaml", "train.steps=200")[0] == 0
    assert json.loads(jvo("test", "runs/line", "--json")[1])["metrics"]["mae"] < 0.01
    assert "scored at step 200" in jvo("info", "runs/line")[1]
