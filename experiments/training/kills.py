"""Kills each task's training at random moments, and checks that it ends as an unbroken run does.

    python -m experiments.training.kills [--kills 4] [--seed 0]

Each task runs at the tiny size of its stored run under tests/. Every second kill lands while a checkpoint is
being written. The weights, the optimiser's state, metrics.jsonl and results.json must then be identical.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.training.killing import is_saving, kill_when

STORED = Path(__file__).parents[2] / "tests/tasks/stored/format1"
TASKS = ("pairs", "sequences", "prediction", "keypoints", "watershed", "matches")
STEPS = 120


def compare(task: str, folder: Path, kills: int, rng: random.Random) -> tuple[list[str], bool]:
    """Where each kill landed, and whether the two runs ended alike."""
    keys = [
        f"train.steps={STEPS}",
        "train.log_every=1",
        "train.checkpoint_every=7",
        "train.evaluate_every=40",
    ]
    (folder / "tiny.yaml").write_text((STORED / task / "config.yaml").read_text())

    def start(name: str) -> subprocess.Popen:
        command = [sys.executable, "-m", "jvo.main", "--config", "tiny.yaml", f"out={name}", *keys]
        with (folder / "log.txt").open("a") as log:
            return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def rows() -> int:
        path = folder / "broken/metrics.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    landed, run = [], folder / "broken"
    for number in range(kills):
        span = (STEPS - 10) // kills
        target, saving = rng.randrange(number * span + 1, (number + 1) * span), number % 2 == 0
        target, process = max(target, rows() + 1), start("broken")
        kill_when(
            process, lambda target=target, saving=saving: rows() >= target and (is_saving(run) or not saving)
        )
        landed.append(f"{rows()}{'*' * is_saving(run)}")
    if start("broken").wait() or start("unbroken").wait():
        raise RuntimeError((folder / "log.txt").read_text())
    return landed, _contents(run) == _contents(folder / "unbroken")


def _contents(run: Path) -> list[object]:
    from jvo.training.storage.checkpoints import load_record

    logs = [(run / name).read_bytes() for name in ("metrics.jsonl", "results.json")]
    return [*logs, load_record(run, STEPS)["checksums"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=4, choices=range(1, 11), help="for each task")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, alike = random.Random(arguments.seed), []
    print("| Task | Rows logged at each kill (* in a checkpoint) | Identical |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{root}/compiled")  # Each task starts six times.
        for task in TASKS:
            (folder := Path(root, task)).mkdir()
            landed, same = compare(task, folder, arguments.kills, rng)
            alike.append(same)
            print(f"| {task} | {', '.join(landed)} | {'yes' if same else 'NO'} |", flush=True)
    sys.exit(not all(alike))


if __name__ == "__main__":
    main()
