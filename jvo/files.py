"""Reading text as people save it, and writing without losing anything."""

import codecs
import contextlib
import os
from collections.abc import Generator, Iterable
from pathlib import Path

from jvo.errors import UserError

_BLOCK_BYTES = 2**22
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark is a prefix of this one.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, *, limit_bytes: int) -> bytes:
    """A user's file, refused unread if it is too large."""
    return b"".join(_blocks(path, limit_bytes))


def is_file(path: Path) -> bool:
    """For a name from a user's file. `Path.is_file` raises if that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def exists(path: Path) -> bool:
    """As `is_file`, for a folder too."""
    return os.path.exists(path)  # noqa: PTH110


def expand_home(path: Path) -> Path:
    """Leaves a `~name` that is no user's as it is, where `Path.expanduser` raises."""
    try:
        return path.expanduser()
    except (RuntimeError, ValueError):
        return path


def read_text(path: Path, *, limit_bytes: int) -> str:
    """A user's text file, in any usual encoding, with its line ends turned into "\\n"."""
    not_text = UserError(f"{path}: is not a text file. Check the path, or save the file as UTF-8.")
    with contextlib.closing(_blocks(path, limit_bytes)) as blocks:
        head = next(blocks, b"")
        encoding = next((name for mark, name in _BYTE_ORDER_MARKS if head.startswith(mark)), "utf-8-sig")
        if encoding == "utf-8-sig" and b"\0" in head:  # A video, given by mistake, is not read to its end.
            raise not_text
        data = b"".join([head, *blocks])
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # What Windows calls "ANSI".
    if "\0" in text:
        raise not_text
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _blocks(path: Path, limit_bytes: int) -> Generator[bytes, None, None]:
    """A pipe or a device states no size, and one read of the limit would reserve that much memory."""
    try:
        with path.open("rb") as file:
            stated, size = os.fstat(file.fileno()).st_size, 0
            while max(stated, size) <= limit_bytes:
                if not (block := file.read(min(stated, _BLOCK_BYTES) or _BLOCK_BYTES)):
                    return
                size += len(block)
                yield block
    except (OSError, ValueError) as error:  # A name with a null character gives the second.
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{path}: cannot be read ({cause}). Check the path.") from error
    raise UserError(f"{path}: is over the limit of {limit_bytes / 2**20:g} MiB for this kind of file.")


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
