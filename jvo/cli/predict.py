"""`jvo predict`."""

import argparse
import functools
from pathlib import Path

from jvo.cli.recording_flags import add_recording_flags, open_from_flags
from jvo.cli.run_flags import add_checkpoint
from jvo.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder, which is only read")
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT", help="for odometry, a recording")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    add_checkpoint(parser, "best", "the weights to use (default: best)")
    add_recording_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from jvo.tasks import load_run
    from jvo.training import Request, devices

    predictor = load_run(arguments.run, checkpoint=arguments.checkpoint)
    if predictor.task.predict_files is None:
        raise UserError(
            f"{arguments.run}: its task has no `predict_files`. Use jvo.tasks.load_run in Python."
        )
    if devices.is_leader():
        request = Request(
            arguments.inputs, arguments.out, functools.partial(open_from_flags, arguments=arguments)
        )
        print(*predictor.task.predict_files(predictor, request), sep="\n")
