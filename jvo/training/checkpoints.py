"""Checkpoints, through Orbax: the only module that knows how they are stored.

`checkpoints/<step>/` holds `record` (the format version, the run's progress and the nesting of the
weights), `weights` and `optimizer`. The last two are flat dicts of arrays by path, so they open on any
devices, and need no class of Flax's or Optax's. `evaluated.json` is the progress after its evaluation.
"""

import dataclasses
import json
import shutil
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from jvo.config import to_plain
from jvo.errors import UserError
from jvo.files import write_atomically
from jvo.training.progress import Progress
from jvo.training.run_folder import CHECKPOINTS, check_format, read_json, saved_steps
from jvo.training.step import TrainState
from jvo.training.task import ModelState, Params
from jvo.tree import leaves_by_path

FORMAT_VERSION = 1
_EVALUATED = "evaluated.json"
_T = TypeVar("_T")


def save(run: Path, state: TrainState, progress: Progress) -> Callable[[], None]:
    """Starts to write, and returns a function that waits until the checkpoint has appeared, whole."""
    weights = {"params": state.params, "model_state": state.model_state}
    arrays = {"weights": leaves_by_path(weights), "optimizer": leaves_by_path(state.opt_state)}
    record = {
        "format_version": FORMAT_VERSION,
        "progress": to_plain(dataclasses.asdict(progress)),
        "nesting": to_plain(jax.tree.unflatten(jax.tree.structure(weights), arrays["weights"])),
    }
    # Copies, because the next step reuses the state's memory.
    parts = {
        "record": record,
        **{name: jax.tree.map(np.array, part) for name, part in arrays.items() if part},
    }
    return ocp.save_checkpointables_async(_path(run, progress.step), parts).result


def amend(run: Path, progress: Progress) -> None:
    """Adds to a checkpoint the progress after its evaluation."""
    write_atomically(_path(run, progress.step) / _EVALUATED, json.dumps(dataclasses.asdict(progress)))


def prune(run: Path, keep: Collection[int]) -> None:
    """Deletes the other checkpoints. Each is renamed first, so that a crash leaves none half deleted."""
    for step in set(saved_steps(run)) - set(keep):
        shutil.rmtree(_path(run, step).rename(run / CHECKPOINTS / f"{step}.deleting"))


def find(run: Path, name: str | int) -> int:
    """The step of "latest", of "best" (or the latest, if the best was not kept) or of a number."""
    if not (steps := saved_steps(run)):
        raise UserError(f"{run}: has no checkpoint. Train it first, with train.keep_last above 0.")
    if name in ("latest", "best"):
        best = best_step(run) if name == "best" else None
        return best if best in steps else steps[-1]  # type: ignore[return-value]
    if str(name) not in map(str, steps):
        raise UserError(
            f"{run}: has no checkpoint '{name}'. Choose best, latest or one of the steps {steps}."
        )
    return int(name)


def best_step(run: Path) -> int | None:
    """As of the last evaluation that is kept. Unlike Orbax's loads, this waits for no other process."""
    kept = [path for step in saved_steps(run) if (path := _path(run, step) / _EVALUATED).exists()]
    return read_json(kept[-1]).get("best_step") if kept else None


def load_progress(run: Path, step: int) -> Progress:
    saved, amended = _load_record(run, step)["progress"], _path(run, step) / _EVALUATED
    return Progress.from_plain(read_json(amended) if amended.exists() else saved)


def load_weights(run: Path, step: int) -> tuple[Params, ModelState]:
    nesting, arrays = _load_record(run, step)["nesting"], _load(run, step, "weights")
    weights = jax.tree.map(arrays.__getitem__, nesting)
    return weights["params"], weights["model_state"]


def load_like(run: Path, step: int, part: str, template: _T) -> _T:
    """The arrays of `part` in the structure of `template`, whose names and shapes they must have."""
    _load_record(run, step)
    return arrange_like(_load(run, step, part), template, _path(run, step))


def arrange_like(arrays: dict[str, Any], template: _T, origin: Path) -> _T:
    wanted = leaves_by_path(template)
    for path in {**wanted, **arrays}:
        stored, needed = (tuple(side[path].shape) if path in side else "absent" for side in (arrays, wanted))
        if stored != needed:
            raise UserError(
                f"{origin}: does not fit this model: {path} is {stored} there, and {needed} here. "
                "Use the model's settings and inputs that it was trained with."
            )
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[path] for path in wanted])


def _load_record(run: Path, step: int) -> dict[str, Any]:
    record = _load(run, step, "record")
    check_format(record, FORMAT_VERSION, _path(run, step))
    return record


def _load(run: Path, step: int, part: str) -> dict[str, Any]:
    try:
        return ocp.load_checkpointables(_path(run, step), {part: None})[part]
    except Exception as error:  # Orbax and TensorStore have no common class for a damaged file.
        raise UserError(
            f"{_path(run, step)}: cannot be read ({type(error).__name__}). Copy it again, or name another "
            f"with --checkpoint; the run has the steps {saved_steps(run)}."
        ) from error


def _path(run: Path, step: int) -> Path:
    return (run / CHECKPOINTS / str(step)).absolute()
