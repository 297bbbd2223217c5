"""`jvo test`."""

import argparse
from pathlib import Path

from jvo.cli.run_flags import add_checkpoint, add_overrides, never_hanging_at_exit, print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, which is only read")
    add_overrides(parser)
    add_checkpoint(parser, "best", "the weights to score (default: best)")
    parser.add_argument("--split", default="val", help="default: val")
    parser.add_argument("--json", action="store_true", help="print the scores in the form of results.json")


def run(arguments: argparse.Namespace) -> None:
    from jvo.tasks import load_run
    from jvo.training import devices, logs, run_folder

    with never_hanging_at_exit():
        devices.connect()
        predictor = load_run(arguments.run, arguments.overrides, checkpoint=arguments.checkpoint)
        results = predictor.evaluate(arguments.split)
    if not devices.is_leader():
        return
    if arguments.json:
        print(run_folder.to_json(logs.results_record(predictor.step, results), indent=2), end="")
    else:
        print(f"step {predictor.step}, split {arguments.split}")
        print_scores(results)
