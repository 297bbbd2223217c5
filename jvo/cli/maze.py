"""`jvo maze`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, help: str) -> None:
        parser.add_argument(flag, type=int, metavar="N", help=help, default=argparse.SUPPRESS)

    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder, to give as task.root"
    )
    add("--rooms", "along each side, from 2 (the default) to 5")
    parser.add_argument(
        "--view", choices=["whole", "around"], default="whole", help="the maze, or near the agent"
    )
    add("--length", "the most frames in a sequence (default: 15)")
    add("--image-size", "also store frames of this size (by default they are drawn when loaded)")
    add("--train-sequences", "default: 4000")
    add("--val-sequences", "default: 256")
    add("--test-sequences", "default: 256")
    add("--seed", "default: 0")


def run(arguments: argparse.Namespace) -> None:
    from jvo.tasks.prediction import MazeConfig, write_maze

    options = vars(arguments)
    out = options.pop("out")
    sizes = {name: options.pop(name) for name in ("length", "image_size") if name in options}
    print(f"{write_maze(out, MazeConfig(**options), **sizes)} sequences written to {out}")
