"""What the flags of `jvo track` mean, for one recording, for several and for a live source."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvo.cli.recording_flags import recording_options

if TYPE_CHECKING:
    from jvo.slam import SlamConfig


def split_inputs(words: list[str]) -> tuple[list[str], list[str]]:
    """The recordings, and the `key=value` settings."""
    overrides = [word for word in words if re.match(r"[\w. ]*=", word) and not os.path.lexists(word)]
    return [word for word in words if word not in overrides], overrides


def read_config(arguments: argparse.Namespace) -> "SlamConfig":
    from jvo.config.schema import build
    from jvo.config.settings import override, read_settings
    from jvo.slam import SlamConfig

    settings = override(read_settings(*filter(None, [arguments.config])), arguments.overrides)
    return build(SlamConfig, settings.values, origins=settings.origins)


def origin(arguments: argparse.Namespace, recording: Path | None) -> dict[str, Any]:
    """What it takes to open the same frames again, and what else shaped the poses."""
    calib = arguments.calib and [str(path.absolute()) for path in arguments.calib]
    weights = arguments.weights
    return {
        "input": recording and os.path.realpath(recording),
        "recording_options": {**recording_options(arguments), "calib": calib},
        "requested_mode": arguments.mode,
        "no_loops": arguments.no_loops,
        "refine_calib": arguments.refine_calib,
        "selection": [arguments.start, arguments.stop, arguments.stride],
        "map": arguments.map and str(arguments.map.absolute()),
        "mask": arguments.mask and str(arguments.mask.absolute()),
        "prior": arguments.prior and str(arguments.prior.absolute()),
        "weights": weights if weights in (None, "shipped") else str(Path(weights).absolute()),
    }


def note(text: str) -> None:
    print(f"note: {text}", file=sys.stderr)
