"""Files that grow by whole rows, even when the disk fills."""

import contextlib
import io
import os
from collections.abc import Mapping
from pathlib import Path

from jvo.errors import UserError


class RowFiles(contextlib.ExitStack):
    """Appends to a folder's files. Each is created by its first row and, unless `resume`, must be new."""

    def __init__(self, folder: Path, *, resume: bool = False) -> None:
        super().__init__()
        self._folder, self._mode = folder, "a" if resume else "x"
        self._files: dict[str, io.FileIO] = {}
        self._failure: UserError | None = None

    def file(self, name: str) -> io.FileIO:
        """The open file, which has no buffer."""
        if name not in self._files:
            self._files[name] = self.enter_context(io.FileIO(self._folder / name, self._mode))
        return self._files[name]

    def append(self, rows: Mapping[str, str | bytes]) -> None:
        """Adds to all the named files or to none. After a failure it adds nothing, which leaves no holes."""
        if self._failure:
            raise self._failure
        sizes = {}
        try:
            for name, row in rows.items():
                sizes[name] = self.file(name).seek(0, os.SEEK_END)
                rest = row.encode() if isinstance(row, str) else row
                while rest:  # A disk that fills takes a part first, and fails at the next write.
                    rest = rest[self.file(name).write(rest) :]
        except OSError as error:
            self._failure = UserError(
                f"{self._folder / name}: cannot be written ({error.strerror}). The rows so far are kept. "
                "Make room, or choose another folder."
            )
            for written, size in sizes.items():
                self.file(written).truncate(size)
            raise self._failure from error
