"""How much of the training's time the devices stand idle for want of data."""

import contextlib
import time
from collections.abc import Iterator
from typing import NamedTuple


class Times(NamedTuple):
    """Compiling, evaluating, saving and callbacks are in neither."""

    training_seconds: float = 0.0
    waiting_seconds: float = 0.0  # The part of that in which the devices had nothing to do.

    def share_since(self, earlier: "Times") -> float:
        seconds = self.training_seconds - earlier.training_seconds
        return (self.waiting_seconds - earlier.waiting_seconds) / seconds if seconds else 0.0


class Clock:
    def __init__(self) -> None:
        self.times = Times()

    @contextlib.contextmanager
    def counting(self, *, waiting: bool = False) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        self.times = Times(
            self.times.training_seconds + seconds, self.times.waiting_seconds + waiting * seconds
        )
