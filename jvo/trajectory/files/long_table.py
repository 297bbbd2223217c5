"""The fast way through a long, tidy table of numbers. Whatever it cannot read is left to `table`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Float

LONG_BYTES = 2**22  # A shorter file is parsed in less time than it takes to import Arrow.

_HEAD_BYTES = 2**16


def read_head(path: Path, limit_bytes: int) -> list[bytes]:
    """The first lines of a long ASCII file, with their ends. Any other file gives none."""
    with contextlib.suppress(OSError):  # The ordinary reader then says what is wrong.
        if path.is_file() and LONG_BYTES < path.stat().st_size <= limit_bytes:
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            if head.isascii() and b"\0" not in head:
                return head.splitlines(keepends=True)[:-1]
    return []


def read_numbers(
    path: Path, offset_bytes: int, delimiter: str, width: int, columns: Sequence[int]
) -> Float[np.ndarray, "n k"]:
    """Some columns of the rows from an offset on. Raises `ValueError` at a row that is not just numbers."""
    import pyarrow
    from pyarrow import csv

    names = [str(column) for column in range(width)]
    options = (
        csv.ReadOptions(column_names=names, use_threads=False),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.float64()), null_values=[]),
    )
    with pyarrow.OSFile(str(path)) as file:
        file.seek(offset_bytes)
        # Through DLPack, because Arrow's own `to_numpy` imports pandas wherever that is installed.
        parts = [
            [np.from_dlpack(batch[column]) for column in columns] for batch in csv.open_csv(file, *options)
        ]
    values = np.empty((sum(len(part[0]) for part in parts), len(columns)), order="F")
    for column, pieces in enumerate(zip(*parts, strict=True)):
        np.concatenate(pieces, out=values[:, column])
    return values
