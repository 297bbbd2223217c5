"""Decoded frames in bounded memory, of which the training process and its workers have one copy."""

import contextlib
import os
import pickle
import struct
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax

from jvo.data.workers.packing import SharedFile, pack, unpack

_HEADER = struct.Struct("qq")  # The lengths of a key and of its value.


class BoundedCache:
    """Keeps what it is first given, up to a limit, and loads the rest each time. Any thread may use it.

    Shuffled epochs touch every entry equally often, so evicting one for another would gain nothing. A key
    must equal its copy in another process.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes, self._used_bytes = limit_bytes, 0
        self._values: dict[Hashable, Any] = {}
        self._shared: _SharedCache | None = None

    @property
    def full(self) -> bool:
        return self._shared.full if self._shared else self._used_bytes >= self._limit_bytes

    def get(self, key: Hashable, load: Callable[[], Any]) -> Any:
        """The pytree of arrays for `key`. Two threads may both load it; the results are the same."""
        if self._shared:
            return self._shared.get(key, load)
        if (value := self._values.get(key)) is not None:
            return value
        value = load()
        if not self.full and self._values.setdefault(key, value) is value:
            self._used_bytes += sum(leaf.nbytes for leaf in jax.tree.leaves(value))
        return value

    def __getstate__(self) -> dict[str, Any]:
        """When a worker is first to get it, its entries move to memory that both can reach."""
        if not self._shared:
            self._shared = _SharedCache(self._limit_bytes, SharedFile())
            while self._values:
                self._shared.put(*self._values.popitem())
        return vars(self)


class _SharedCache:
    """A file of keys and values that only grows. On a miss, a process looks at what the others have added."""

    def __init__(self, limit_bytes: int, file: SharedFile) -> None:
        self._limit_bytes, self._file, self._lock = limit_bytes, file, threading.Lock()
        self._places: dict[Hashable, tuple[int, int]] = {}  # Each value's length and start.
        self._end = 0  # Of the last whole entry that this process has seen.

    def __reduce__(self) -> Any:
        return _SharedCache, (self._limit_bytes, self._file)

    @property
    def full(self) -> bool:
        return self._end >= self._limit_bytes

    def get(self, key: Hashable, load: Callable[[], Any]) -> Any:
        if key not in self._places and not self.full:
            with self._up_to_date():
                pass
        if key in self._places:
            return unpack(memoryview(os.pread(self._file.descriptor, *self._places[key])))
        self.put(key, value := load())
        return value

    def put(self, key: Hashable, value: Any) -> None:
        if self.full:
            return
        name, pieces = pickle.dumps(key), pack(value)
        header = _HEADER.pack(len(name), sum(map(len, pieces)))
        with self._up_to_date(), contextlib.suppress(OSError):  # With no room, it is loaded again next time.
            if key not in self._places and not self.full:
                os.ftruncate(self._file.descriptor, self._end)  # A worker may have been ended as it wrote.
                self._file.write([header + name, *pieces], self._end)

    @contextlib.contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """Keeps all other threads and processes out, having read their entries."""
        file = self._file.descriptor
        with self._lock:
            os.lockf(file, os.F_LOCK, 0)
            try:
                size = os.fstat(file).st_size
                while (start := self._end + _HEADER.size) <= size:
                    key_bytes, value_bytes = _HEADER.unpack(os.pread(file, _HEADER.size, self._end))
                    if (end := start + key_bytes + value_bytes) > size:
                        break
                    self._places[pickle.loads(os.pread(file, key_bytes, start))] = (
                        value_bytes,
                        end - value_bytes,
                    )
                    self._end = end
                yield
            finally:
                os.lockf(file, os.F_ULOCK, 0)
