"""`jvo train`."""

import argparse

from jvo.cli.run_flags import (
    add_checkpoint,
    add_config,
    add_overrides,
    experiment_from_flags,
    never_hanging_at_exit,
    print_scores,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_overrides(parser)
    parser.add_argument("--restart", action="store_true", help="move the run in `out` aside, and start anew")
    add_checkpoint(parser, None, "resume from this one, and move the later ones aside (default: latest)")


def run(arguments: argparse.Namespace) -> None:
    from jvo.training import devices, run_folder, train

    with never_hanging_at_exit():
        devices.connect()
        task, config = experiment_from_flags(arguments)
        results = train(task, config, restart=arguments.restart, checkpoint=arguments.checkpoint)
    if devices.is_leader():
        print_scores(results)
        print(f"report: {config.out / run_folder.REPORT}")
