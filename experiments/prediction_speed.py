"""The time to predict 15, 63 and 255 frames with the tree and with the sequential model.

    python experiments/prediction_speed.py [--config configs/prediction/9-rooms.yaml] [--batch 1]

Both models have the config's sizes and random weights. A prediction encodes the start and the goal, samples
the prior and decodes every frame. Their calls alternate, so that other load falls on both alike.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

import jax
import numpy as np

from jvo.tasks import load_experiment

LENGTHS = (15, 63, 255)
CALLS = 9


def compiled_prediction(config: str, predictor: str, length: int, batch_size: int) -> Callable[[], object]:
    tied = [] if predictor == "tree" else ["task.model.untied_layers=false"]
    task, _ = load_experiment(config, [f"task.model.predictor={predictor}", f"task.length={length}", *tied])
    size, key, rng = task.config["image_size"], jax.random.key(0), np.random.default_rng(0)
    channels = 3 if task.config["maze"]["view"] == "around" else 1
    batch = {
        "images": rng.integers(256, size=(batch_size, length, size, size, channels), dtype=np.uint8),
        "pad_mask": np.ones((batch_size, length), bool),
        "end": np.full(batch_size, length - 1, np.int32),
    }
    shapes = jax.eval_shape(task.init, key, batch)
    weights = jax.tree.map(lambda x: rng.uniform(0.001, 0.002, x.shape).astype(x.dtype), shapes)
    predict = jax.jit(lambda *arguments: task.predict(*arguments)["frames"])
    call = functools.partial(predict, *jax.device_put((*weights, batch)), key)
    jax.block_until_ready(call())
    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--config", default="configs/prediction/9-rooms.yaml")
    parser.add_argument("--batch", type=int, default=1)
    arguments = parser.parse_args()
    print("| Frames | Tree, ms | Sequential, ms | Sequential / tree |\n|---|---|---|---|")
    for length in LENGTHS:
        calls = [
            compiled_prediction(arguments.config, name, length, arguments.batch)
            for name in ("tree", "sequential")
        ]
        seconds: list[list[float]] = [[], []]
        for _ in range(CALLS):
            for call, times in zip(calls, seconds, strict=True):
                start = time.perf_counter()
                jax.block_until_ready(call())
                times.append(time.perf_counter() - start)
        tree, sequential = (1000 * statistics.median(times) for times in seconds)
        print(f"| {length} | {tree:.1f} | {sequential:.1f} | {sequential / tree:.1f} |", flush=True)


if __name__ == "__main__":
    main()
