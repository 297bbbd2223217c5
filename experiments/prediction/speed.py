"""The time to predict 15, 63 and 255 frames with the tree and with the sequential model.

    python -m experiments.prediction.speed [9-rooms | 25-rooms | maze]

Both models have that config's sizes and random weights, and do the work of the benchmark's row `tree`.
"""

import argparse
import functools
import statistics
from pathlib import Path

from experiments.benchmark.harness import Options, Row, compare
from experiments.benchmark.prediction import jvo_prediction

LENGTHS = (15, 63, 255)
SEQUENTIAL = ("task.model.predictor=sequential", "task.model.untied_layers=false")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", nargs="?", default="9-rooms", choices=["9-rooms", "25-rooms", "maze"])
    name = parser.parse_args().name
    print("| Frames | Tree, ms | Sequential, ms | Sequential / tree |\n|---|---|---|---|")
    for length in LENGTHS:
        tree, sequential = (
            functools.partial(jvo_prediction, name, overrides=[f"task.length={length}", *keys])
            for keys in ((), SEQUENTIAL)
        )
        row = Row(name, "sequences", None, tree, {"sequential": sequential})
        result = compare(row, Options(Path(), rounds=3, seconds=0.5))
        times = [f"{1000 / statistics.median(side.rates):.1f}" for side in (result.ours, result.baseline)]
        print(f"| {length} | {' | '.join(times)} | {statistics.median(result.ratios):.1f} |", flush=True)


if __name__ == "__main__":
    main()
