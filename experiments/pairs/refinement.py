"""Dense alignment from the network's motion and from the commanded one, in held-out rendered rooms.

    python -m experiments.pairs.refinement RUN [--rooms 40] [--episodes 100] [--seed 1] [key=value ...]

RUN is from configs/pairs/rooms.yaml. Its own rooms have the seed 0. This takes about 2 minutes on two cores.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

from experiments.pairs.ablation import print_table
from jvo.config.schema import build
from jvo.tasks import load_run
from jvo.tasks.pairs import PairsConfig
from jvo.tasks.pairs.losses import motion_errors
from jvo.tasks.pairs.motion import motion_of
from jvo.tasks.pairs.navigation import navigate
from jvo.tasks.pairs.refinement import refine
from jvo.training.task import Batch, Outputs

FAILED_METRES = 0.05


def main(run: Path, rooms: int, episodes: int, seed: int, overrides: list[str]) -> None:
    keys = [f"task.rooms={{seed: {seed}, val: {rooms}, train: 1}}", f"task.navigation_episodes={episodes}"]
    predictor = load_run(run, ["task.refine=true", *keys, *overrides])
    config = build(PairsConfig, predictor.task.config, elsewhere=["name"])
    motion = motion_of(config)

    def errors(batch: Batch, outputs: Outputs) -> dict[str, dict[str, jax.Array]]:
        commanded = batch["action"] @ config.robot.commanded
        estimates = {
            "commanded motion": commanded,
            "commanded motion, refined": refine(config, batch, commanded)[0],
            "network": outputs["unrefined"],
            "network, refined": outputs["motion"],
        }
        label = motion.to_vector(batch["T_source_target"])
        return {name: motion_errors(motion, vectors, label) for name, vectors in estimates.items()}

    rows = {}
    for name, own in predictor.collect("val", errors).items():
        millimetres = 1000 * own["translation_mae"]
        scores = {"mm": millimetres.mean(), "degrees": np.degrees(own["rotation_mae"].mean())}
        failed = (own["translation_mae"] > FAILED_METRES).sum()
        rows[name] = [scores | {"median mm": np.median(millimetres), "over 5 cm": failed}]
    print_table(rows, *rows[name][0])
    print(f"From {len(millimetres)} pairs.")
    if episodes:
        driven = navigate(config, predictor)
        rows = {name: [scores] for name, scores in {"refined": driven.metrics, **driven.baselines}.items()}
        print_table(rows, "success", "spl", "soft_spl", "distance_to_goal")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--rooms", type=int, default=40)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    main(**vars(parser.parse_intermixed_args()))
