"""What a result's folder holds before it is tracked into again: nothing, a part, or a finished result."""

import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jvo.config.settings import flatten, read_settings
from jvo.errors import UserError
from jvo.slam import results
from jvo.trajectory.files.result_folder import read_summary

LOG = "track.log"
UNFINISHED = ".unfinished"  # Hidden, so that `jvo table` does not take what is in it for runs.


def finished_summary(folder: Path) -> dict[str, Any] | None:
    """None unless every frame was tracked and every file written. The report is the last."""
    summary = read_summary(folder / results.SUMMARY)
    is_whole = summary and not summary.get("interrupted") and (folder / results.REPORT).is_file()
    return summary if is_whole else None


def difference(
    folder: Path, summary: Mapping[str, Any], origin: Mapping[str, Any], config: Mapping[str, Any]
) -> str | None:
    """The first way in which a finished result was not made as `origin` and the plain `config` would."""
    if not origin.keys() <= summary.keys() or not (folder / results.CONFIG).is_file():
        return "it does not say how it was made"
    stored = flatten({key: summary[key] for key in origin} | read_settings(folder / results.CONFIG).values)
    for key, value in flatten({**origin, **config}).items():
        if stored.get(key) != value:
            return f"its {key} is {stored.get(key)}, not {value}"
    return None


def changed_since(folder: Path, sources: Iterable[Path], *, apart: Path) -> Path | None:
    """A file or folder at or under `sources` that is newer than the result. Those in `apart` do not count.

    Copying can keep a file's time of writing, but not its time of change.
    """
    finished_ns, waiting = (folder / results.REPORT).stat().st_mtime_ns, list(sources)
    seen = {apart.resolve()}
    while waiting:
        path = waiting.pop()
        if not path.exists() or path.stat().st_ctime_ns > finished_ns:
            return path
        if path.is_dir() and path.resolve() not in seen:
            seen.add(path.resolve())
            entries = (path / name for name in os.listdir(path) if not name.startswith("."))  # noqa: PTH208
            waiting += [entry for entry in entries if not entry.is_dir() or entry.resolve() not in seen]
    return None


def check_movable(folder: Path) -> None:
    """Only what `jvo track` has left may be moved aside."""
    names = sorted(path.name for path in folder.iterdir()) if folder.exists() else []
    if foreign := [name for name in names if name not in (*results.FILES, LOG) and not name.startswith(".")]:
        raise UserError(
            f"{folder}: holds {foreign[0]}, but no finished result. Move that folder away, or choose another "
            "--out."
        )


def move_aside(out: Path, name: Path) -> Path | None:
    """Makes room for a new run of `out / name`, and returns where the old one now is."""
    if not (out / name).exists() or not any((out / name).iterdir()):
        return None
    places = (out / UNFINISHED / name / str(count) for count in itertools.count(1))
    place = next(place for place in places if not place.exists())
    place.parent.mkdir(parents=True, exist_ok=True)
    return (out / name).rename(place)
