"""From YAML files and `key=value` overrides to frozen dataclasses, and back to plain data."""

import dataclasses
import os
import re
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from annotated_types import Ge, Gt, Interval, Predicate

from jvo.errors import UserError, suggest
from jvo.files import read_text
from jvo.plain_yaml import LIMIT_BYTES, MAX_DEPTH, key_lines, parse_yaml

Count = Annotated[int, Interval(ge=1, lt=2**31)]
Index = Annotated[int, Interval(ge=0, lt=2**31)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
ShareBelowOne = Annotated[float, Interval(ge=0, lt=1)]

_MAX_FILES = 64
_T = TypeVar("_T")


class Settings(NamedTuple):
    """Merged settings that are not yet checked, and the place where each dotted key was last set."""

    values: dict[str, Any]
    origins: Mapping[str, str] = types.MappingProxyType({})


def read_settings(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Settings:
    """Reads a file, after the files that its `base` names, and then applies the overrides."""
    settings = _read_with_bases(_find(Path(path), Path()), including=(), seen=[])
    for override in overrides:
        key, value = _parse_override(override)
        origins = {k: place for k, place in settings.origins.items() if not f"{k}.".startswith(f"{key}.")}
        settings = Settings(_merge(settings.values, _nest({key: value}, override)), origins)
    return settings


def build(
    cls: type[_T],
    values: Any,
    *,
    key: str = "",
    origins: Mapping[str, str] | None = None,
    elsewhere: Sequence[str] = (),
) -> _T:
    """Checks `values` against the dataclass `cls`. `key` is the section's own name, for messages.

    The keys in `elsewhere` are passed over. A `Path` becomes absolute.
    A class may refuse a combination of fields by raising `UserError`.
    """
    origins = origins or {}
    if not isinstance(values := {} if values is None else values, Mapping):
        raise _error(key, f"must be a section of keys, not {values!r}.", origins)
    values = {name: value for name, value in values.items() if name not in elsewhere}
    hints = typing.get_type_hints(cls, include_extras=True)
    fields = {field.name: field for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
    for name in values:
        if name not in fields:
            advice = suggest(str(name), [*fields, *elsewhere])
            raise _error(_join(key, name), f"is not a config key. {advice}", origins)
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"{_join(key, name)} is not set. Add it to the config or the command line.")
    return cls(**{name: _convert(hints[name], values[name], _join(key, name), origins) for name in values})


def to_plain(value: Any) -> Any:
    """A config as dicts, lists and scalars: what `build` takes and YAML holds."""
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's scalars and arrays.


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Plain data by dotted key."""
    flat = {}
    for name, value in values.items():
        key = _join(prefix, name)
        flat.update(flatten(value, key) if isinstance(value, Mapping) else {key: value})
    return flat


def _convert(hint: Any, value: Any, key: str, origins: Mapping[str, str]) -> Any:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    options = typing.get_args(hint) if is_union else (hint,)
    for option in options:
        if is_union and typing.get_origin(option) is tuple and not (value is None and type(None) in options):
            return _convert(option, value, key, origins)
        if isinstance(option, type) and dataclasses.is_dataclass(option):
            if isinstance(value, Mapping) or not is_union:
                return build(option, value, key=key, origins=origins)
            return _convert(typing.Union[*(o for o in options if o is not option)], value, key, origins)
    if typing.get_origin(hint) is tuple:
        items = typing.get_args(hint)
        if not isinstance(value, list | tuple):
            raise _error(key, f"must be a list, as in [a, b], not {value!r}.", origins)
        if items[-1] is not ... and len(items) != len(value):
            raise _error(key, f"must have {len(items)} entries, not {len(value)}.", origins)
        items = items[:1] * len(value) if items[-1] is ... else items
        return tuple(_convert(items[i], item, f"{key}[{i}]", origins) for i, item in enumerate(value))
    return _convert_scalar(hint, options, value, key, origins)


def _convert_scalar(
    hint: Any, options: Sequence[Any], value: Any, key: str, origins: Mapping[str, str]
) -> Any:
    import pydantic

    if type(value) is int and (Path in options or hint is str):
        value = str(value)  # A folder may be called 10.
    if isinstance(value, bool) and bool not in options and hint is not Any:
        raise _error(key, f"cannot be {str(value).lower()}: it is not a switch.", origins)
    if Path in options and isinstance(value, str) and (not value or "\0" in value):
        raise _error(key, f"must be a path, not {value!r}.", origins)
    rules = pydantic.ConfigDict(allow_inf_nan=False)
    try:
        value = pydantic.TypeAdapter(tuple[hint], config=rules).validate_python((value,))[0]
    except pydantic.ValidationError as error:
        wanted = _wanted(error.errors(), options)
        raise _error(key, f"must be {wanted}, not {value!r}.", origins) from error
    return Path(os.path.abspath(os.path.expanduser(value))) if isinstance(value, Path) else value  # noqa: PTH100, PTH111


def _wanted(problems: Sequence[Any], options: Sequence[Any]) -> str:
    """Pydantic's complaints as what the value should be. A `Predicate` says so in its docstring."""
    if Path in options:
        return "a path"
    plain = [problem["msg"] for problem in problems if problem["type"] != "predicate_failed"]
    wants = [re.sub(r"^\w+ should (be )?|valid |, (unable|got) .*", "", message) for message in plain]
    rules = [rule for option in options for rule in getattr(option, "__metadata__", ())]
    if described := [rule.func.__doc__ for rule in rules if isinstance(rule, Predicate)]:
        wants = [*(want for want in wants if want != "a string"), *described]
    return " or ".join(dict.fromkeys(wants)).replace("a integer", "an integer")


def _error(key: str, problem: str, origins: Mapping[str, str]) -> UserError:
    place = origins.get(key.partition("[")[0])
    return UserError(f"{place}: {key} {problem}" if place else f"{key} {problem}")


def _join(prefix: str, name: Any) -> str:
    return f"{prefix}.{name}" if prefix else str(name)


def _find(path: Path, beside: Path) -> Path:
    """Looks beside the including file, and then among the configs that ship with jvo."""
    package = Path(__file__).parent
    shipped = package if (package / "configs").is_dir() else package.parent  # A wheel, or a checkout.
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user.)
    for candidate in [beside / path, *([path, shipped / path] if path.parts[:1] == ("configs",) else [])]:
        if candidate.exists():
            return candidate
    names = sorted(file.relative_to(shipped).as_posix() for file in shipped.glob("configs/*/*.yaml"))
    raise UserError(f"{beside / path}: there is no such config file. {suggest(str(path), names)}")


def _read_with_bases(path: Path, *, including: tuple[Path, ...], seen: list[Path]) -> Settings:
    if path.resolve() in including:
        raise UserError(f"{path}: includes itself through `base`. Remove one of the includes.")
    seen.append(path)
    if len(seen) > _MAX_FILES:
        raise UserError(f"{path}: `base` includes more files than the limit of {_MAX_FILES}.")
    text = read_text(path, limit_bytes=LIMIT_BYTES)
    own = parse_yaml(text, str(path)) or {}
    if not isinstance(own, dict):
        raise UserError(f"{path}: must hold `key: value` lines, such as `seed: 0`.")
    bases = own.pop("base", None) or []
    bases = bases if isinstance(bases, list) else [bases]
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for name in bases:
        base = _read_with_bases(
            _find(Path(str(name)), path.parent), including=(*including, path.resolve()), seen=seen
        )
        values, origins = _merge(values, base.values), {**origins, **base.origins}
    origins.update({key: f"{path}:{line}" for key, line in key_lines(text).items()})
    return Settings(_merge(values, _nest(own, str(path))), origins)


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not all(key.split(".")):
        raise UserError(f"'{override}' is not key=value. Quote a list with spaces: \"key=[a, b]\".")
    if text[:1] in "[{'\"" or re.fullmatch(r"[-+]?[\w.][\w.+-]*", text):
        return key, parse_yaml(text, override)
    return key, text  # YAML would cut a path at " #", and split it at ": ".


def _nest(values: Mapping[Any, Any], source: str) -> dict[str, Any]:
    """Turns dotted keys into sections, so that a file may say `train.steps: 5` as a command line does."""
    nested: dict[str, Any] = {}
    for key, value in values.items():
        first, *rest = str(key).split(".")
        if len(rest) > MAX_DEPTH:
            raise UserError(f"{source}: a key is nested past the limit of {MAX_DEPTH} levels.")
        value = _nest(value, source) if isinstance(value, dict) else value
        for name in reversed(rest):
            value = {name: value}
        nested[first] = _merge(nested.get(first), value)
    return nested


def _merge(old: Any, new: Any) -> Any:
    """Sections merge key by key, and one left empty changes nothing. Anything else is replaced."""
    if not isinstance(old, dict) or not isinstance(new, dict | None):
        return new
    return {**old, **{name: _merge(old.get(name), value) for name, value in (new or {}).items()}}
