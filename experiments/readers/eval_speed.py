"""Times `jvo eval` against `evo_ape`, each as a whole process, on KITTI 00 and on long made-up paths.

    .venv/bin/python experiments/readers/eval_speed.py --kitti KITTI_00_gt.txt KITTI_00_ORB.txt

Runs alternate between the two programs, once each has been loaded, and each figure is a median. evo_ape
computes the ATE alone, while jvo computes all its metrics. The two ATEs must agree. Needs Linux or macOS.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    output: str


def write_paths(count: int, reference: Path, estimate: Path) -> None:
    """A seeded random drive at 100 Hz and a drifting copy, as TUM files with the usual digits."""
    import numpy as np

    rng = np.random.default_rng(0)
    stamps = 1.4e9 + np.arange(count) / 100
    heading = np.cumsum(rng.normal(0, 0.01, count))
    for path, noise in ((reference, 0.0), (estimate, 1e-4)):
        yaw = heading + np.cumsum(rng.normal(0, noise, count))
        steps = 0.1 * np.column_stack([np.sin(yaw), 0.1 * np.sin(3 * heading), np.cos(yaw)])
        quat_xyzw = np.column_stack([0 * yaw, np.sin(yaw / 2), 0 * yaw, np.cos(yaw / 2)])
        quat_xyzw += rng.normal(0, 1e-3, (count, 4))
        quat_xyzw /= np.linalg.norm(quat_xyzw, axis=1, keepdims=True)
        rows = np.column_stack([stamps + rng.normal(0, noise, count), np.cumsum(steps, axis=0), quat_xyzw])
        np.savetxt(path, rows, fmt=["%.6f"] * 4 + ["%.9f"] * 4)


def measure(command: list[str | Path], home: Path) -> Run:
    start = time.perf_counter()
    environment = {**os.environ, "HOME": str(home)}  # evo keeps its settings there.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Or else a checkout is compiled on every run.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    peak_mib = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(time.perf_counter() - start, peak_mib, output)


def compare(name: str, format: str, files: list[Path], rounds: int, home: Path) -> None:
    commands = [BIN / "jvo", "eval", *files, "--json"], [BIN / "evo_ape", format, *files, "--align"]
    ours, theirs = zip(
        *([measure(command, home) for command in commands] for _ in range(rounds)), strict=True
    )
    ate = json.loads(ours[0].output)["ate"]["rmse"]
    evo_ate = float(re.search(r"rmse\s+(\S+)", theirs[0].output)[1])
    if abs(ate - evo_ate) > 1e-6:
        raise SystemExit(f"{name}: jvo's ATE is {ate} m, but evo's is {evo_ate} m")
    seconds, evo_seconds = (statistics.median(run.seconds for run in runs) for runs in (ours, theirs))
    mib, evo_mib = (statistics.median(run.peak_mib for run in runs) for runs in (ours, theirs))
    print(
        f"| {name} | {seconds:.2f} s, {mib:.0f} MiB | {evo_seconds:.2f} s, {evo_mib:.0f} MiB "
        f"| {evo_seconds / seconds:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kitti", type=Path, nargs=2, metavar=("TRUTH", "ESTIMATE"), help="KITTI pose files")
    parser.add_argument("--poses", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        for command in ([BIN / "jvo", "eval", "--help"], [BIN / "evo_ape", "--help"]):
            measure(command, home)
        print("| Input | `jvo eval` | `evo_ape` | Times as fast |\n|---|---|---|---|")
        if options.kitti:
            compare("KITTI", "kitti", options.kitti, options.rounds, home)
        for count in options.poses:
            files = [home / "reference.txt", home / "estimate.txt"]
            # In a process of its own, because a child's peak memory counts that of its parent.
            writer = multiprocessing.Process(target=write_paths, args=(count, *files))
            writer.start()
            writer.join()
            compare(f"{count:,} poses", "tum", files, options.rounds, home)


if __name__ == "__main__":
    main()
