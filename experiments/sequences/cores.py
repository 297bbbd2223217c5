"""Compares an LSTM, a BiLSTM and SelfAttentionVO's BiLSTM with attention, at equal size, over three seeds.

    python experiments/sequences/cores.py --out runs/cores [key=value ...]

All have the same encoder, head, data and steps; the hidden width is what makes their sizes agree. The
defaults take a few minutes on two cores, and the same command resumes. Keys apply to every run.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

from jvo.tasks import load_experiment
from jvo.training import train
from jvo.tree import num_parameters

CONFIG = "configs/sequences/streets.yaml"
SMALL = ["task.width=64", "task.height=20", "task.streets.train=16", "train.steps=200", "task.model.heads=2"]
CORES = {"LSTM": "[lstm]", "BiLSTM": "[bilstm]", "BiLSTM and attention": "[bilstm, attention]"}
METRICS = ("ate", "translation_mae", "rotation_mae")
SEEDS = (0, 1, 2)


def size_of(keys: list[str]) -> int:
    task, _ = load_experiment(CONFIG, keys)
    return num_parameters(jax.eval_shape(task.init, jax.random.key(0), None)[0])


def with_size(keys: list[str], target: int) -> list[str]:
    """The size is a quadratic in the hidden width, so three widths give all others."""
    widths, known = np.arange(1, 2000), [8, 16, 32]
    fit = np.polyfit(known, [size_of([*keys, f"task.model.hidden={width}"]) for width in known], 2)
    return [*keys, f"task.model.hidden={widths[np.abs(np.polyval(fit, widths) - target).argmin()]}"]


def scores_of(keys: list[str], out: Path) -> list[float]:
    metrics = train(*load_experiment(CONFIG, [*keys, f"out={out}"])).metrics
    return [metrics[name] for name in METRICS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    arguments = parser.parse_intermixed_args()
    shared = [*SMALL, *arguments.overrides]
    target, means = size_of(shared), {}
    print("| core | parameters | " + " | ".join(METRICS) + " |\n" + "|---" * (2 + len(METRICS)) + "|")
    for number, (name, core) in enumerate(CORES.items()):
        keys = with_size([*shared, f"task.model.core={core}"], target)
        scores = np.array([scores_of([*keys, f"seed={s}"], arguments.out / f"{number}-{s}") for s in SEEDS])
        means[name] = scores.mean(0)
        cells = [
            f"{mean:.3g} ± {std:.2g}" for mean, std in zip(means[name], scores.std(0, ddof=1), strict=True)
        ]
        print(f"| {name} | {size_of(keys):,} | {' | '.join(cells)} |", flush=True)
    for column, metric in enumerate(METRICS):
        print(f"lowest mean {metric}: {min(means, key=lambda name: means[name][column])}")


if __name__ == "__main__":
    main()
