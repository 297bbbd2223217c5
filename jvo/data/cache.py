"""Decoded frames in bounded memory."""

from collections.abc import Callable, Hashable
from typing import Any

import jax


class BoundedCache:
    """Keeps what it is first given, up to a limit, and loads the rest each time. Any thread may use it.

    Shuffled epochs touch every entry equally often, so evicting one for another would gain nothing.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._free_bytes = limit_bytes
        self._values: dict[Hashable, Any] = {}

    @property
    def full(self) -> bool:
        return self._free_bytes <= 0

    def get(self, key: Hashable, load: Callable[[], Any]) -> Any:
        """The pytree of arrays for `key`. Two threads may both load it; the results are the same."""
        if key in self._values:
            return self._values[key]
        value = load()
        if not self.full and self._values.setdefault(key, value) is value:
            self._free_bytes -= sum(leaf.nbytes for leaf in jax.tree.leaves(value))
        return value
