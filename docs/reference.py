"""Writes the config reference and the list of public names from the code: `make reference`."""

import argparse
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Interval, MultipleOf, Predicate

import jvo
from jvo import cli
from jvo.config.schema import to_plain
from jvo.slam import SlamConfig
from jvo.tasks.loading import built_in_configs
from jvo.training import RunConfig

ROOT = Path(__file__).parents[1]
REFERENCE, SURFACE = ROOT / "docs/config.md", ROOT / "tests/public_surface.txt"
_PAGES = {
    "": "training.md",
    "track": "tracking.md",
    "pairs": "pairs.md",
    "sequences": "sequences.md",
    "prediction": "prediction.md",
    "keypoints": "keypoints.md",
    "watershed": "watershed.md",
    "matches": "learned-matches.md",
}
_TITLES = {"": "All tasks", "track": "`jvo track`"}
# Members that jvo's packages use among themselves. Nor is any member of a config pinned, besides its keys.
_INTERNAL = {
    "Callback.follows",
    "Predictor.map_batches",
    "Predictor.mean_terms",
    "Predictor.prepare",
    "Recording.require_camera",
    "Results.stills",
    "Trajectory.noting",
}
_WORDS = {
    int: "integer",
    float: "number",
    str: "text",
    bool: "true or false",
    Path: "path",
    type(None): "null",
}
_INTRODUCTION = """# Config reference

Every key, with its values and its default. `make reference` writes this page from the dataclasses. What a
key means is on the page that its section names. `key[]` stands for an entry of a list.
"""


def config_reference() -> str:
    parts = [_INTRODUCTION]
    for task, cls in _configs().items():
        title = _TITLES.get(task, f"`task.name: {task}`")
        rows = [
            f"| `{key}` | {values} | {default} |\n"
            for key, values, default in _keys(cls, "task." * (task not in _TITLES))
        ]
        classes = [f"`{section.__name__}`" + f" for `{key}`" * bool(key) for key, section in _classes(cls)]
        parts += [f"\n## {title}\n\nSee [{_PAGES[task]}]({_PAGES[task]}). "]
        parts += [f"The dataclasses are {', '.join(classes)}.\n\n"]
        parts += ["| Key | Values | Default |\n|---|---|---|\n", *rows]
    return "".join(parts)


def public_surface() -> dict[str, list[str]]:
    """By name, what a program may rely on. `1:x` is a first argument, and `!` marks a required one."""
    surface = {name: words for module in public_modules() for name, words in _names(module)}
    for command in cli.COMMANDS:
        cli.load_command(command).add_arguments(parser := argparse.ArgumentParser(add_help=False))
        flags = [flag + "!" * action.required for action in parser._actions for flag in action.option_strings]
        surface[f"jvo {command}"] = flags
    for task, cls in _configs().items():
        for key, *_ in _keys(cls, f"{task}." * bool(task)):
            section, _, name = f"config.{key}".rpartition(".")
            surface.setdefault(section, []).append(name)
    return surface


def pinned_surface() -> dict[str, list[str]]:
    lines = SURFACE.read_text().splitlines() if SURFACE.exists() else []
    return {name: words.split() for name, _, words in (line.partition(" =") for line in lines)}


def breaks(old: Mapping[str, list[str]], new: Mapping[str, list[str]]) -> list[str]:
    """What would stop a program that was written against `old`."""
    found = [f"{name} is gone" for name in old if name not in new]
    for name in old.keys() & new.keys():
        kept = {word.rstrip("!") for word in new[name]}
        found += [f"{name} has lost {word}" for word in old[name] if word.rstrip("!") not in kept]
        found += [
            f"{name} now needs {word}" for word in new[name] if word[-1] == "!" and word not in old[name]
        ]
    return sorted(found)


@functools.cache
def config_classes() -> set[type]:
    """The dataclass of every section of every config."""
    return {section for cls in _configs().values() for _, section in _classes(cls)}


def _configs() -> dict[str, type]:
    return {"": RunConfig, **built_in_configs(), "track": SlamConfig}


def _keys(cls: type, prefix: str, defaults: Any = None) -> Iterator[tuple[str, str, str]]:
    hints = typing.get_type_hints(cls, include_extras=True)
    for field in dataclasses.fields(cls):
        default = field.default_factory() if callable(field.default_factory) else field.default
        default, hint = getattr(defaults, field.name, default), hints[field.name]
        if not dataclasses.is_dataclass(hint):
            shown = (
                "a section"
                if dataclasses.is_dataclass(default)
                else f"`{json.dumps(to_plain(default), default=str)}`"
            )
            yield prefix + field.name, _values(hint), "required" if default is dataclasses.MISSING else shown
        for section, suffix in _sections(hint).items():
            yield from _keys(
                section, f"{prefix}{field.name}{suffix}.", default if type(default) is section else None
            )


def _classes(cls: type, key: str = "") -> Iterator[tuple[str, type]]:
    """The key and the dataclass of each section, from the whole down."""
    yield key, cls
    hints = typing.get_type_hints(cls)
    for field in dataclasses.fields(cls):
        for section in _sections(hints[field.name]):
            yield from _classes(section, f"{key}.{field.name}".lstrip("."))


def _sections(hint: Any) -> dict[type, str]:
    """The dataclasses within a type, each with "[]" if it is only found in a list."""
    if dataclasses.is_dataclass(hint):
        return {hint: ""}
    suffix = "[]" * (typing.get_origin(hint) is tuple)
    inner = [
        _sections(part)
        for part in typing.get_args(hint)[: 1 if typing.get_origin(hint) is Annotated else None]
    ]
    return {cls: suffix + own for part in reversed(inner) for cls, own in part.items()}


def _values(hint: Any) -> str:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        if described := [rule.func.__doc__ for rule in parts if isinstance(rule, Predicate)]:
            return described[0]
        return " ".join([_values(parts[0]), *filter(None, map(_bounds, parts[1:]))])
    if origin in (typing.Union, types.UnionType):
        return "; ".join(map(_values, parts))
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in parts)
    if origin is tuple:
        return f"[{', '.join('...' if part is ... else _values(part) for part in parts)}]"
    if origin in (dict, Mapping):
        return f"{{name: {_values(parts[1])}, ...}}"
    return "a section" if dataclasses.is_dataclass(hint) else _WORDS.get(hint, "anything")


def _bounds(rule: Any) -> str:
    signs = {Gt: ("gt", ">"), Ge: ("ge", "≥"), MultipleOf: ("multiple_of", "in steps of")}
    named = dict([*signs.values(), ("le", "≤"), ("lt", "<")]) if isinstance(rule, (Interval, *signs)) else {}
    limits = {sign: getattr(rule, name, None) for name, sign in named.items()}
    return " ".join(f"{sign} {x:.10g}" for sign, x in limits.items() if x is not None and x != 2**31)


def public_modules() -> Iterator[types.ModuleType]:
    for path in sorted(Path(jvo.__file__).parent.rglob("*.py")):
        if "\n__all__ = " in path.read_text():
            parts = path.relative_to(Path(jvo.__file__).parents[1]).with_suffix("").parts
            yield importlib.import_module(".".join(parts).removesuffix(".__init__"))


def _names(module: types.ModuleType) -> Iterator[tuple[str, list[str]]]:
    for name in module.__all__:
        value, full = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(value):
            yield full, _arguments(value)
        elif issubclass(value, enum.Enum | BaseException):
            yield full, list(getattr(value, "__members__", ()))
        else:
            yield full, _arguments(value)
            for member, method in () if value in config_classes() else vars(value).items():
                internal = member.startswith("_") or f"{name}.{member}" in _INTERNAL
                if not internal and isinstance(method, types.FunctionType | classmethod | property):
                    yield f"{full}.{member}", _arguments(getattr(value, member))


def _arguments(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values() if callable(function) else []
    return [
        f"{place}:" * (x.kind is x.POSITIONAL_OR_KEYWORD) + x.name + "!" * (x.default is x.empty)
        for place, x in enumerate((x for x in parameters if x.name != "self"), 1)
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD) and not x.name.startswith("_")
    ]


if __name__ == "__main__":
    if broken := breaks(pinned_surface(), surface := public_surface()):
        sys.exit("\n".join(["This would break programs that use jvo:", *broken]))
    SURFACE.write_text("".join(" ".join([name, "=", *words]) + "\n" for name, words in surface.items()))
    REFERENCE.write_text(config_reference())
