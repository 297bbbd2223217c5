"""A progress bar for each stage of a command, on standard error if that is a terminal."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import rich.console
import rich.progress


@contextlib.contextmanager
def stages() -> Iterator[Callable[[str, int], Callable[[], None]]]:
    """Gives a function that takes a stage's name and its steps, and returns what to call after each."""
    terminal = rich.console.Console(stderr=True)
    bar = rich.progress.Progress(console=terminal, transient=True, refresh_per_second=4)
    with bar if terminal.is_terminal else contextlib.nullcontext():
        yield lambda name, steps: functools.partial(bar.advance, bar.add_task(name, total=steps))
