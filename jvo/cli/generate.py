"""`jvo generate`."""

import argparse
from pathlib import Path

from jvo.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, kind: type, help: str, **options: object) -> None:
        parser.add_argument(flag, type=kind, help=help, default=argparse.SUPPRESS, **options)  # type: ignore[arg-type]

    add("--out", Path, "the data set's folder, to give as task.root", required=True, metavar="DIR")
    add("--layout", str, "resized (320x180 PNG, the default) or full (640x360 JPEG and .npy)", metavar="NAME")
    add("--train-rooms", int, "default: 20", metavar="N")
    add("--val-rooms", int, "default: 4", metavar="N")
    add("--episodes", int, "shortest paths in each room (default: 10)", metavar="N")
    add("--share", float, "of an episode's steps that start a pair (default: 0.2)", metavar="F")
    add("--window", int, "the most actions in a pair (default: 1)", metavar="N")
    add("--garments", int, "draw this many garments with keypoints instead, and a tenth more", metavar="N")
    add("--scores", int, "draw this many score pages with boxes instead, and two tenths more", metavar="N")
    add("--seed", int, "default: 0", metavar="N")


def run(arguments: argparse.Namespace) -> None:
    from jvo.tasks import keypoints, pairs, watershed

    options = vars(arguments)
    out = options.pop("out")
    if not (drawn := next((name for name in ("garments", "scores") if name in options), None)):
        print(f"{pairs.generate(out, **options)} pairs written to {out}")
        return
    count, seed = options.pop(drawn), options.pop("seed", 0)
    if options or not 1 <= count <= 10**6:
        raise UserError(f"--{drawn} takes 1 to 1000000, and goes with --out and --seed alone.")
    tenth = -(-count // 10)
    if drawn == "scores":
        scores = watershed.ScoresConfig(train=count, val=tenth, test=tenth, seed=seed)
        print(f"{watershed.write_scores(out, scores)} pages written to {out}")
    else:
        garments = keypoints.GarmentsConfig(train=count, val=tenth, seed=seed)
        print(f"{keypoints.write_garments(out, garments)} garments written to {out}")
