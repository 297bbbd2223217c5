"""A regressor with and without the intrinsics as input channels, on fields of view that it has not seen.

    python -m experiments.pairs.cameras [--out runs/cameras] [--seeds 1] [key=value ...]

Both train on the same rooms, through four lenses. The checkpoint is chosen at 80 degrees; the table is from
other rooms, at three other angles. A seed takes about four minutes on two cores. Finished runs are kept.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from experiments.pairs.ablation import print_table
from jvo.tasks import load_experiment, load_run
from jvo.training import train

UNSEEN_DEG = (60, 105, 140)
TEST_ROOMS = "task.rooms.seed=1"


def main(out: Path, seeds: int, overrides: list[str]) -> None:
    rows: dict[str, list[Mapping[str, float]]] = {}
    for seed in range(seeds):
        for name, given in (("with", True), ("without", False)):
            run = out / f"{name}-seed{seed}"
            keys = [*overrides, f"task.model.intrinsics={given}", f"seed={seed}", f"out={run}"]
            train(*load_experiment("configs/pairs/cameras.yaml", keys))
            for fov in UNSEEN_DEG:
                results = load_run(run, [TEST_ROOMS, f"task.robot.fov_deg={fov}"]).evaluate()
                rows.setdefault(f"{fov} degrees, {name} intrinsics", []).append(results.metrics)
                print(f"seed {seed}, {fov} degrees, {name}: {results.metrics}")
    baselines = {f"baseline {name}": [scores] for name, scores in results.baselines.items()}
    print_table(dict(sorted(rows.items())) | baselines, "translation_mae", "rotation_mae")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/cameras"))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    main(**vars(parser.parse_args()))
