"""Lazy exports, so that importing a package costs nothing until one of its names is used."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def lazy_exports(package: str, names_by_module: Mapping[str, Sequence[str]]) -> Callable[[str], Any]:
    """Builds a package's `__getattr__`, which imports the submodule that holds a name on first use."""
    module_of = {name: module for module, names in names_by_module.items() for name in names}

    def getattr_(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        try:
            module = importlib.import_module(f"{package}.{module_of[name]}")
        except (
            AttributeError
        ) as error:  # `from ... import` would hide it, and say that there is no such name.
            raise ImportError(f"{package}.{module_of[name]} cannot be imported: {error}") from error
        return getattr(module, name)

    return getattr_
