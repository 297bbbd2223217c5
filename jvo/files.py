"""Reading text as people save it, and writing without losing anything."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from jvo.errors import UserError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark is a prefix of this one.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, *, limit_bytes: int) -> str:
    """A user's text file, in any usual encoding, with its line ends turned into "\\n"."""
    try:
        with path.open("rb") as file:
            # A pipe or a device reports no size, so the read is bounded too.
            too_large = os.fstat(file.fileno()).st_size > limit_bytes
            data = b"" if too_large else file.read(limit_bytes + 1)
    except OSError as error:
        raise UserError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if too_large or len(data) > limit_bytes:
        raise UserError(f"{path}: is over the limit of {limit_bytes / 2**20:g} MiB for this kind of file.")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # What Windows calls "ANSI".
    if "\0" in text:
        raise UserError(f"{path}: is not a text file. Check the path, or save the file as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replaces `path` in one step, so that a reader or a crash never meets half a file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise UserError(f"{path}: cannot be written ({error.strerror}).") from error


def make_output_folder(folder: Path, names: Iterable[str] = ()) -> None:
    """Creates `folder` for the files `names`, and refuses if that would overwrite one of them."""
    for name in names:
        if (folder / name).exists():
            raise UserError(f"{folder / name}: exists already. Choose another --out, or move that file away.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: cannot be created ({error.strerror}). Choose another folder.") from error
