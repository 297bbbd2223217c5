"""The ablation of Partsey et al. at small scale, and navigation by the quick start's model.

    python experiments/pairs/ablation.py [--out runs/ablation] [--seeds 1] [--only ablation|navigation]

It takes about a quarter of an hour on two cores. Finished runs are kept, so it resumes.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jvo.tasks import load_experiment, load_run
from jvo.training import Results, train

# The paper's kind of model, shrunk: stacked frames as they are, and a regression with the squared loss.
SMALL_REGRESSOR = [
    "task={width: 56, height: 32, loss: {penalty: square}, augment: {swap: 0, flip: 0}}",
    "task.model={network: cnn, warps: 0, width: 16, compression: 16, hidden: [256, 256], dropout: 0}",
    "train={steps: 4000, batch_size: 32, evaluate_every: 4000, checkpoint_every: 4000}",
    "train.optimizer={learning_rate: 1e-3, warmup: 100}",
]
SWAP, FLIP = "task.splits.train={swap_turns: true, swap_collided: true}", "task.augment.flip=0.5"
VARIANTS = {
    "no embedding": ["task.model.action_embedding=0"],
    "1FC": ["task.model.embed_into=first"],
    "2FC": [],
    "2FC, swap": [SWAP],
    "2FC, flip": [FLIP],
    "2FC, both": [SWAP, FLIP],
}
AVERAGING = ["task.average_swap=true", "task.average_flip=true"]
EPISODES = 100


def trained(out: Path, overrides: list[str]) -> Results:
    return train(*load_experiment("configs/pairs/rooms.yaml", [*overrides, f"out={out}"]))


def ablation(out: Path, seeds: int) -> None:
    rows: dict[str, list[Mapping[str, float]]] = {}
    for seed in range(seeds):
        for number, (name, overrides) in enumerate(VARIANTS.items()):
            results = trained(
                run := out / f"{number}-seed{seed}", [*SMALL_REGRESSOR, *overrides, f"seed={seed}"]
            )
            rows.setdefault(name, []).append(results.metrics)
        rows.setdefault("2FC, both, test-time averaging", []).append(
            load_run(run, AVERAGING).evaluate().metrics
        )
    print_table(
        {**rows, "baseline action_mean": [results.baselines["action_mean"]]},
        "translation_mae",
        "rotation_mae",
    )


def navigation(out: Path) -> None:
    trained(run := out / "quickstart", [])
    results = load_run(run, [*AVERAGING, f"task.navigation_episodes={EPISODES}"]).evaluate()
    blind, perfect = results.baselines["commanded_motion"], results.baselines["true_pose"]
    rows = {"commanded motion": [blind], "learned odometry": [results.metrics], "true pose": [perfect]}
    print_table(rows, "success", "spl", "soft_spl", "distance_to_goal")
    closed = (results.metrics["success"] - blind["success"]) / (perfect["success"] - blind["success"])
    print(f"The learned odometry closes {closed:.0%} of the gap in success, over {EPISODES} episodes.")


def print_table(rows: Mapping[str, list[Mapping[str, float]]], *metrics: str) -> None:
    """In Markdown, with the mean over the seeds."""
    print(f"\n| | {' | '.join(metrics)} |\n{'|---' * (1 + len(metrics))}|")
    for name, scores in rows.items():
        print(
            f"| {name} | {' | '.join(f'{np.mean([s[metric] for s in scores]):.4f}' for metric in metrics)} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", choices=["ablation", "navigation"])
    arguments = parser.parse_args()
    if arguments.only != "navigation":
        ablation(arguments.out, arguments.seeds)
    if arguments.only != "ablation":
        navigation(arguments.out)
