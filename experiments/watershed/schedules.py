"""The staged schedule of scores.yaml against its combined phase alone, for the same number of steps.

python experiments/watershed/schedules.py OUT [SEED ...]

Finished runs in OUT are not trained again. The scores are the last weights', on the generated test pages.
"""

import dataclasses
import sys
from pathlib import Path

from jvo.tasks import load_experiment
from jvo.training import load_predictor, train


def main(out: Path, seeds: list[str]) -> None:
    for seed in seeds:
        for name in ("staged", "combined"):
            overrides = [f"seed={seed}", f"out={out / f'{name}-{seed}'}"]
            task, config = load_experiment("configs/watershed/scores.yaml", overrides)
            if name == "combined":
                phases = config.train.phases
                only = dataclasses.replace(phases[-1], steps=sum(phase.steps for phase in phases))
                config = dataclasses.replace(config, train=dataclasses.replace(config.train, phases=(only,)))
            train(task, config)
            results = load_predictor(task, config, "latest").evaluate("test")
            for row, scores in {f"{name}, seed {seed}": results.metrics, **results.baselines}.items():
                print(row, *(f"{key} {scores[key]:.3f} " for key in ("ap50", "ap75", "ap", "f1")), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["0"])
