"""Finds the function that a config names as package.module:function."""

import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jvo.errors import UserError


def find_function(name: str, key: str) -> Callable[[Any], Any]:
    """A function of one argument. `key` is the config key that gave `name`."""
    module, _, function = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise UserError(f"{key} must be package.module:function, not '{name}'.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # As `python -m jvo.main` does, so that `jvo` is the same program.
    try:
        found = getattr(importlib.import_module(module), function, None)
    except ImportError as error:
        raise UserError(
            f"{key}: {module} cannot be imported ({error}). Install it, or run beside it."
        ) from error
    if not inspect.isfunction(found) or not inspect.signature(found).parameters:
        raise UserError(f"{key}: {module} has no function '{function}' of one argument. Check the name.")
    return found
