"""What mapping adds to the time of `jvo track`, in runs that alternate with `--no-loops`.

    .venv/bin/python -m experiments.mapping.overhead RECORDING [--rounds 3] [flags of jvo track]

Run `jvo track` on the recording once before, so that nothing is compiled here.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np


def seconds(flags: list[str]) -> np.ndarray:
    """On the clock, and of all cores."""
    with tempfile.TemporaryDirectory() as out:
        before = os.times()
        subprocess.run(
            [sys.executable, "-m", "jvo.main", "track", *flags, "--out", out], check=True, capture_output=True
        )
        *_, user, system, elapsed = np.subtract(os.times(), before)
    return np.array([elapsed, user + system])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    rounds = [[seconds([*flags, "--no-loops"]), seconds(flags)] for _ in range(options.rounds)]
    for name, (without, mapped) in zip(("wall", "CPU"), np.median(rounds, axis=0).T, strict=True):
        print(
            f"{name}: {without:.2f} s with --no-loops, {mapped:.2f} s by default, {mapped / without - 1:+.0%}"
        )


if __name__ == "__main__":
    main()
