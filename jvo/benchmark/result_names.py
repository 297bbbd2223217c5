"""The folders for several recordings' results, named so that each is found again under its sequence."""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from jvo.benchmark.naming import words_of
from jvo.errors import UserError

# Names that data sets repeat in every scene: 7-Scenes, TartanAir, Mid-Air, EuRoC and plain recordings.
_PART_OF_A_SCENE = re.compile(
    r"seq-\d+|p\d{3,4}|(data_)?(easy|hard)|trajectory_\d+|mav0|images", re.IGNORECASE
)


def result_names(recordings: Sequence[Path]) -> list[Path]:
    """The end of each path, with no file's suffix: as much as it takes to tell it from the others."""
    paths = [_parts(recording) for recording in recordings]
    lengths = [_telling_length(parts) for parts in paths]
    while True:
        names = [Path(*parts[-length:]) for parts, length in zip(paths, lengths, strict=True)]
        if not (alike := _alike(names)):
            return names
        if not (extensible := [index for index in alike if lengths[index] < len(paths[index])]):
            first, second = (recordings[index] for index in alike[:2])
            raise UserError(
                f"{first} and {second} would share a result's folder. Rename one, or leave it out."
            )
        for index in extensible:
            lengths[index] += 1


def _parts(recording: Path) -> tuple[str, ...]:
    path = Path(os.path.abspath(recording))  # noqa: PTH100  A link keeps its own name.
    *folders, name = path.parts[1:] or ("root",)
    # `jvo table` passes over hidden folders.
    return tuple(part.lstrip(".") or "_" for part in (*folders, path.stem if path.is_file() else name))


def _telling_length(parts: Sequence[str]) -> int:
    """It depends on the path alone, so a result keeps its name when other scenes are added."""
    length = 1
    while length < len(parts) and _PART_OF_A_SCENE.fullmatch(parts[-length]):
        length += 1
    return length


def _alike(names: Sequence[Path]) -> list[int]:
    """Those that read as another does, and those of which one lies inside the other."""
    owners = collections.defaultdict(set)
    for index, name in enumerate(names):
        owners[_spelling(name)].add(index)
    alike = set()
    for index, name in enumerate(names):
        for folder in (name, *name.parents[:-1]):
            if others := owners.get(_spelling(folder), set()) - {index}:
                alike |= {index, *others}
    return sorted(alike)


def _spelling(name: Path) -> tuple[str, ...]:
    return words_of(str(name)) or (str(name).lower(),)
