"""Finding and ordering the files of a recording."""

import collections
import heapq
import itertools
import os
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path

from jvo.errors import UserError
from jvo.files import is_file
from jvo.recordings.images import ImageFiles

MAX_FILES = 5_000_000  # Two days at 30 Hz.
_DECIMAL = re.compile(r"(\d+(?:\.\d+)?)", re.ASCII)


class Folder:
    """A folder's listing. Names match in any letter case, and hidden files are passed over."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self._others: set[str] = set()  # Folders, broken links and the like.
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if not entry.name.startswith("."):
                        self.names.append(entry.name)
                        if not entry.is_file():
                            self._others.add(entry.name)
                    if len(self.names) > MAX_FILES:
                        raise UserError(f"{path}: is over the limit of {MAX_FILES:,} files. Split it.")
        except OSError as error:
            raise UserError(f"{path}: cannot be listed ({error.strerror}). Check the path.") from error

    def find(self, *names: str) -> Path | None:
        """The first of `names` that is here."""
        for name in names:
            if found := [entry for entry in self.names if len(entry) == len(name) and entry.lower() == name]:
                return self.path / max(found)  # Lower case sorts last.
        return None

    def require(self, name: str, purpose: str) -> Path:
        if (found := self.find(name)) is None:
            raise UserError(f"{self.path / name}: is missing. It holds {purpose}: restore it.")
        return found

    def files(self, suffixes: tuple[str, ...]) -> list[str]:
        """The names with these endings, in numeric order."""
        names = {name for name in self.names if name.lower().endswith(suffixes)}
        for name in sorted(names & self._others):
            if not (self.path / name).is_dir():
                raise UserError(f"{self.path / name}: is a broken link, or not a file. Restore or remove it.")
        return in_numeric_order(names - self._others)


def in_numeric_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=_natural_key)


def last_number(name: str) -> Decimal | None:
    """The frame number or the time in a file's name."""
    numbers = _DECIMAL.findall(_stem(name))
    return Decimal(numbers[-1]) if numbers else None


def renumbered(name: str, number: object) -> str:
    """The name of a file like this one with another number, padded alike."""
    old = list(_DECIMAL.finditer(_stem(name)))[-1]
    return name[: old.start()] + str(number).zfill(len(old[0])) + name[old.end() :]


def frame_numbers(names: Sequence[str]) -> list[int] | None:
    """The numbers in the files' names, if they count frames and are not times."""
    numbers = [last_number(name) for name in names]
    whole = [int(number) for number in numbers if number is not None and number < 10**9 and number % 1 == 0]
    return whole if len(set(whole)) == len(names) else None


def list_frames(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """A folder's images in order. There is at least one, and they are of one series."""
    names = Folder(folder).files(suffixes)
    if not names:
        raise UserError(f"{folder}: has no images. Expected files that end in {', '.join(suffixes)}.")
    for name, following in itertools.pairwise(names):
        if _stem(name) == _stem(following):
            raise UserError(f"{folder}: has both {name} and {following}. Keep one file for each frame.")
    series = collections.defaultdict(list)
    for name in names:
        series[_DECIMAL.sub("#", _stem(name).lower())].append(name)
    if len(series) == 1:
        return names
    first, second = heapq.nlargest(2, series.values(), key=len)
    if len(set(map(last_number, first)) & set(map(last_number, second))) > max(1, len(second) // 2):
        raise UserError(
            f"{folder}: mixes two series, as in {first[0]} and {second[0]}. Give each its own folder: "
            "images/, with depth/ or right/ beside it."
        )
    # Among numbered frames, an image with no number is a cover or a mask.
    return [name for name in names if len(first) < 2 or last_number(name) is not None]


def list_partners(
    other: Path | None, suffixes: tuple[str, ...], folder: Path, names: Sequence[str]
) -> ImageFiles | None:
    """The files in `other`, such as depth maps, that go with the images `names` in `folder`."""
    if other is None:
        return None
    other_names = list_frames(other, suffixes)
    check_paired(folder, names, other, other_names)
    return ImageFiles(other, other_names)


def check_paired(folder: Path, names: Sequence[str], other: Path, other_names: Sequence[str]) -> None:
    """Two sensors' files pair in order. That goes wrong unseen if one is missing, so numbers must agree."""
    numbers, other_numbers = set(map(last_number, names)), set(map(last_number, other_names))
    numbered_alike = 2 * len(numbers & other_numbers) >= min(len(numbers), len(other_numbers))
    if numbered_alike and numbers != other_numbers:
        for here, there, files, known, pattern in (
            (folder, other, names, other_numbers, other_names[0]),
            (other, folder, other_names, numbers, names[0]),
        ):
            if lone := next((name for name in files if last_number(name) not in known), None):
                if None in numbers | other_numbers:
                    raise UserError(f"{there}: has no file to go with {here / lone}. Remove any stray image.")
                raise UserError(
                    f"{there / renumbered(pattern, last_number(lone))}: is missing, but {here / lone} is "
                    "there. Restore the one, or remove the other."
                )
    if len(names) != len(other_names):
        raise UserError(
            f"{folder}: has {len(names)} images, but {other} has {len(other_names)}. Each frame needs one in "
            "each, or else TUM's lists rgb.txt and depth.txt to pair them by time."
        )


def check_present(listing: Path, folder: Path, names: Sequence[str]) -> None:
    """Fails before any work if a listed file is not there."""
    missing = [name for name in names if not is_file(folder / name)]
    if missing:
        more = f" (and {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise UserError(
            f"{folder / missing[0]}: is listed in {listing.name}, but is missing{more}. Restore it, or "
            "remove its row."
        )


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _natural_key(name: str) -> tuple[list[str | Decimal], str]:
    """Numbers compare by value: 2 comes before 10 and, for times, 1.25 before 1.5."""
    parts = _DECIMAL.split(_stem(name).lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], name
