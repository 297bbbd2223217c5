"""A training step of the full-size DeepVO and SelfAttentionVO, beside the same models in PyTorch.

    python -m experiments.sequences.full_size

The step is Adagrad's, on one segment of 7 random frames at 608x184. It needs about 12 GB.
"""

import functools
from pathlib import Path

from experiments.benchmark.harness import Options, Row
from experiments.benchmark.sequences import Sizes, baseline_step, our_step
from experiments.benchmark.tables import print_comparisons
from experiments.benchmark.torch_modes import MODES


def row(sizes: Sizes) -> Row:
    baselines = {"PyTorch, channels-last": functools.partial(baseline_step, sizes, MODES["channels-last"])}
    return Row(sizes.preset, "pairs", None, functools.partial(our_step, sizes), baselines)


if __name__ == "__main__":
    rows = [row(Sizes(preset, scale=1, batch=1)) for preset in ("DeepVO", "SelfAttentionVO")]
    print_comparisons(rows, Options(Path(), rounds=3, alternate=False))
