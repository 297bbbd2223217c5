"""Values as bytes, between the processes of one run. Large arrays are never copied under Python's lock.

A packed value is the number of its parts, their lengths, a pickle, and then its large arrays' memory.
"""

import functools
import io
import itertools
import mmap
import os
import pickle
import socket
import sys
import tempfile
import threading
import weakref
from typing import Any, ClassVar

import cloudpickle
import numpy as np

_ALIGNMENT = 64  # Bytes. TensorFlow takes an array that is aligned so without copying it.
_LARGE_BYTES = 2**14
_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_MEMOISED = type(functools.cache(len))


class _Pickler(cloudpickle.Pickler):
    """It takes closures and a notebook's definitions too. Locks arrive open, and `functools.cache`s empty."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _LOCKS:
            return _LOCKS[type(value)], ()
        if type(value) is _MEMOISED and not _is_importable(value):
            return _memoised, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _is_importable(function: Any) -> bool:
    module = function.__module__
    named = getattr(sys.modules.get(module), getattr(function, "__qualname__", ""), None)
    return module != "__main__" and named is function


def _memoised(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def pack(value: Any) -> list[bytes | memoryview]:
    """Pieces to write one after another."""
    arrays: list[memoryview] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if large := buffer.raw().nbytes >= _LARGE_BYTES:
            arrays.append(buffer.raw())
        return not large

    _Pickler(pickled := io.BytesIO(), 5, stays_in_pickle).dump(value)
    lengths = np.array([1 + len(arrays), pickled.tell(), *map(len, arrays)], np.int64)
    return [_padded(lengths.tobytes()) + _padded(pickled.getvalue())] + [
        piece for array in arrays for piece in (array, bytes(-len(array) % _ALIGNMENT)) if piece
    ]


def unpack(data: memoryview) -> Any:
    """The value's large arrays are views of `data`."""
    count = data[:8].cast("q")[0]
    lengths = [8 + 8 * count, *data[8 : 8 + 8 * count].cast("q")]
    starts = itertools.accumulate((n + -n % _ALIGNMENT for n in lengths), initial=0)
    _, pickled, *arrays = (data[start : start + n] for start, n in zip(starts, lengths, strict=False))
    return pickle.loads(pickled, buffers=arrays)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _ALIGNMENT)


def send(connection: socket.socket, value: Any) -> None:
    first, *rest = pieces = pack(value)
    for piece in (sum(map(len, pieces)).to_bytes(8) + first, *rest):
        connection.sendall(piece)


def receive(connection: socket.socket) -> Any:
    """Raises a ConnectionError if the other end has gone."""
    return unpack(_read(connection, int.from_bytes(_read(connection, 8))))


def _read(connection: socket.socket, size: int) -> memoryview:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    data = missing = memory[-memory.ctypes.data % _ALIGNMENT :][:size].data
    while missing:
        if not (count := connection.recv_into(missing, 0, socket.MSG_WAITALL)):
            raise ConnectionResetError
        missing = missing[count:]
    return data


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("jvo")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class SharedFile:
    """A file with no name, which workers inherit and which ends with its last user. On Linux it is memory."""

    existing: ClassVar[weakref.WeakSet["SharedFile"]] = weakref.WeakSet()

    def __init__(self, inherited: int | None = None) -> None:
        self.descriptor = _nameless_file() if inherited is None else inherited
        if inherited is None:
            self.existing.add(self)
            weakref.finalize(self, os.close, self.descriptor).atexit = False  # Threads may still load then.

    def __reduce__(self) -> Any:
        return SharedFile, (self.descriptor,)

    def write(self, pieces: list[bytes | memoryview], start: int = 0) -> None:
        """It leaves the file's position alone, since all processes share that."""
        for piece in (memoryview(x) for x in pieces):
            while piece:
                count = os.pwrite(self.descriptor, piece, start)
                piece, start = piece[count:], start + count

    def mapped(self) -> memoryview:
        """All processes see one copy of a page, until one of them writes to it."""
        return memoryview(mmap.mmap(self.descriptor, 0, access=mmap.ACCESS_COPY))
