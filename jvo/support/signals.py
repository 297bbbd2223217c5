"""Ctrl-C and SIGTERM, put off until the work so far is saved."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import NoReturn


@contextlib.contextmanager
def caught_signals(on_signal: Callable[[], object] = lambda: None) -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM instead of ending. A Ctrl-C repeated after a second ends at once."""
    received: list[int] = []
    first_time = math.inf

    def note(number: int, _: object) -> None:
        nonlocal first_time
        first_time = min(first_time, time.monotonic())  # Launchers often pass one signal on twice.
        if number == signal.SIGINT and time.monotonic() > first_time + 1:
            raise KeyboardInterrupt
        received.append(number)
        on_signal()

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, note) or signal.SIG_DFL)
        yield received


def end_as(number: int) -> NoReturn:
    """Ends as that signal would have: a command's status is 130 for Ctrl-C, and 143 for SIGTERM."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
