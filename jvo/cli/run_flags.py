"""What the commands that train or open a run have in common."""

import argparse
import atexit
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from jvo.cli.pair_flags import add_pair_flags, pair_overrides
from jvo.errors import JvoError, UserError

if TYPE_CHECKING:
    from jvo.settings import Settings
    from jvo.training import Results, RunConfig, Task


def add_config(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--config", type=Path, metavar="FILE", help="such as configs/pairs/rooms.yaml")
    add("--config-file", metavar="FILE[,FILE...]", help="a config of the PointGoal odometry, as it is")
    add_pair_flags(parser)


def experiment_from_flags(arguments: argparse.Namespace) -> tuple["Task", "RunConfig"]:
    from jvo.tasks.loading import build_experiment, config_settings

    if arguments.config:
        return build_experiment(with_flags(config_settings(arguments.config), arguments))
    import jax

    from jvo.tasks.pairs.original.translation import translate

    return build_experiment(
        with_flags(translate(arguments.config_file.split(","), jax.device_count()), arguments)
    )


def with_flags(settings: "Settings", arguments: argparse.Namespace) -> "Settings":
    from jvo.settings import override

    settings = override(settings, arguments.overrides)
    return override(settings, pair_overrides(arguments, settings))


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="config keys, as in train.steps=100"
    )


def add_checkpoint(parser: argparse.ArgumentParser, default: str | None, help: str) -> None:
    parser.add_argument("--checkpoint", default=default, metavar="best|latest|STEP", help=help)


def add_comet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--comet", choices=["online", "offline"], help="also log to Comet (the comet extra)")


def print_scores(results: "Results") -> None:
    from jvo.report.training import score_rows

    rows = score_rows(results.metrics, results.baselines)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        print("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())


@contextlib.contextmanager
def blaming_overrides(run: Path, overridden: bool) -> Iterator[None]:
    """Only the task knows which keys shape its model. A wrong one shows when the stored weights are used."""
    from flax.errors import FlaxError

    try:
        yield
    except (FlaxError, TypeError, ValueError, KeyError) as error:
        if not overridden:
            raise
        cause = str(error).partition("\n")[0].partition(" (http")[0]
        raise UserError(
            f"{run}: its weights do not fit the keys given ({cause}). Leave the model's keys as they were."
        ) from error


@contextlib.contextmanager
def never_hanging_at_exit() -> Iterator[None]:
    """At exit JAX waits for its devices and peers, which after a stall or one host's error never come."""
    import jax

    from jvo.training import StallError

    def leave(status: int, delay_seconds: float) -> None:
        sys.stderr.flush()
        time.sleep(delay_seconds)  # Peers that have the same error get to report it.
        os._exit(status)

    try:
        yield
    except JvoError as error:
        if jax.distributed.is_initialized():
            atexit.register(leave, error.status, 2)
        elif isinstance(error, StallError):
            atexit.register(leave, error.status, 0)
        raise
