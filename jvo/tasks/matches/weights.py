"""Trained weights, as the tracker takes them."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from jvo.errors import UserError
from jvo.tracking.frontend import learned

FORMAT_KEY = "evidence_format"
# From configs/matches/rendered.yaml, by np.savez(SHIPPED, evidence_format=1, **load_weights(run)).
SHIPPED = Path(__file__).with_name("shipped.npz")


def load_weights(run: str | os.PathLike[str] = "shipped") -> dict[str, np.ndarray]:
    """The best weights of a run of the `matches` task or, for "shipped", those that come with jvo."""
    if run == "shipped":
        with np.load(SHIPPED, allow_pickle=False) as stored:
            arrays = dict(stored)
        return checked(arrays, {FORMAT_KEY: arrays.pop(FORMAT_KEY)}, SHIPPED)
    from jvo.training.storage import checkpoints  # Orbax takes seconds to import.

    return checked(*checkpoints.load_best(Path(run)), Path(run))


def checked(params: Any, state: Any, origin: Path) -> dict[str, np.ndarray]:
    if FORMAT_KEY not in state:
        raise UserError(
            f"{origin}: is not a run of the matches task. Train one with configs/matches/rendered.yaml, "
            "or give an odometry model as --prior."
        )
    if int(state[FORMAT_KEY]) != learned.FORMAT_VERSION:
        raise UserError(f"{origin}: was trained by another release of jvo. Use that, or train it again.")
    return learned.check_weights(params)
