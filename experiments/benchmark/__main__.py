"""Times jvo beside PyTorch and OpenCV on the same work, and prints a table. `make peers` installs PyTorch.

    python -m experiments.benchmark [ROW ...] [--data FOLDER] [--precision bfloat16]
    python -m experiments.benchmark --scaling [MODULE ...]

It uses whatever devices JAX and PyTorch find. docs/performance.md gives the method.
"""

import argparse
import os
from pathlib import Path

from experiments.benchmark import pairs, prediction, sequences, sliding, tracking
from experiments.benchmark.harness import Options
from experiments.benchmark.tables import print_comparisons, print_scaling

MODULES = pairs, sequences, sliding, prediction, tracking
ROWS = {name: row for module in MODULES for name, row in module.ROWS.items()}
SCALING = {module.__name__.rpartition(".")[2]: module.SCALING for module in MODULES}


def main(command: list[str] | None = None) -> None:
    defaults = Options(Path())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--scaling", action="store_true", help=f"ten times the work, of {', '.join(SCALING)}")
    parser.add_argument("--data", type=Path, default=os.environ.get("JVO_DATA"), help="real recordings")
    parser.add_argument("--precision", choices=["float32", "bfloat16"], default=defaults.precision)
    parser.add_argument("--rounds", type=int, default=defaults.rounds)
    parser.add_argument("--seconds", type=float, default=defaults.seconds, help="of each side in a round")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to check that the rows run")
    parser.add_argument(
        "--no-alternation",
        dest="alternate",
        action="store_false",
        help="one process at a time, as a TPU or a small memory needs",
    )
    arguments = vars(parser.parse_args(command))
    table = SCALING if arguments.pop("scaling") else ROWS
    names = arguments.pop("rows") or list(table)
    if unknown := set(names) - set(table):
        parser.error(f"nothing is named {min(unknown)}. Choose from {', '.join(table)}.")
    if (options := defaults._replace(**arguments)).rounds < 1:
        parser.error("--rounds must be 1 or more.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The baselines need the GPU too.
    if table is ROWS:
        print_comparisons([ROWS[name] for name in names], options)
    else:
        print_scaling({title: case for name in names for title, case in SCALING[name].items()}, options)


if __name__ == "__main__":
    main()
