"""Builds the task that a config names."""

import dataclasses
import importlib
import inspect
import os
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from jvo.config import Settings, build, read_settings, to_plain
from jvo.errors import UserError, suggest
from jvo.training import run_folder
from jvo.training.config import RunConfig
from jvo.training.predictor import Predictor
from jvo.training.task import Task
from jvo.training.trainer import load_predictor

_BUILT_IN = {"pairs": "jvo.tasks.pairs:make_task", "sequences": "jvo.tasks.sequences:make_task"}


def load_experiment(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> tuple[Task, RunConfig]:
    """The arguments of `jvo.training.train`, from a config file and `key=value` overrides."""
    settings = read_settings(path, overrides)
    return _build(settings._replace(values={"out": f"runs/{Path(path).stem}", **settings.values}))


def load_run(
    run: str | os.PathLike[str], overrides: Iterable[str] = (), *, checkpoint: str | int = "best"
) -> Predictor:
    """A trained run's task, with the weights of "best", "latest" or a step."""
    run_folder.read_record(run := Path(run))
    task, config = _build(read_settings(run / run_folder.CONFIG, overrides))
    return load_predictor(task, dataclasses.replace(config, out=run), checkpoint)  # It may have been moved.


def _build(settings: Settings) -> tuple[Task, RunConfig]:
    values, origins = settings
    config = build(RunConfig, values, origins=origins, elsewhere=["task"])
    section = values.get("task")
    if not isinstance(section, Mapping) or not isinstance(name := section.get("name"), str):
        raise UserError(f"task.name is not set. Give package.module:function. {suggest('', _BUILT_IN)}")
    make_task = _find_function(name)
    options: Any = {key: value for key, value in section.items() if key != "name"}
    if cls := _config_class(make_task):
        options = build(cls, options, key="task", origins=origins)
    if not isinstance(task := make_task(options), Task):
        raise UserError(f"task.name: {name} must return a jvo.training.Task, not a {type(task).__name__}.")
    return task._replace(config={"name": name, **to_plain(options)}), config


def _find_function(name: str) -> Callable[[Any], Task]:
    module, _, function = _BUILT_IN.get(name, name).partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise UserError(
            f"task.name: '{name}' is no task, and no package.module:function. {suggest(name, _BUILT_IN)}"
        )
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m jvo.main` does, so that `jvo` is the same program.
    try:
        found = getattr(importlib.import_module(module), function, None)
    except ImportError as error:
        raise UserError(
            f"task.name: {module} cannot be imported ({error}). Install it, or run beside it."
        ) from error
    if not inspect.isfunction(found) or not inspect.signature(found).parameters:
        raise UserError(f"task.name: {module} has no function {function}(config). Check the name.")
    return found


def _config_class(make_task: Callable[[Any], Task]) -> type | None:
    """The dataclass with which the function's first parameter is annotated. With none, it gets a dict."""
    hint = typing.get_type_hints(make_task).get(next(iter(inspect.signature(make_task).parameters)))
    return hint if isinstance(hint, type) and dataclasses.is_dataclass(hint) else None
