"""Times jvo against a baseline. They alternate, and each has its own process and so its own peak memory."""

import contextlib
import multiprocessing
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple

from jvo.cli.allocator import keep_freed_memory

_TURN_SECONDS = 0.25  # Or one call, if that is longer.


class Options(NamedTuple):
    scratch: Path  # An empty folder, shared by a row's contenders.
    data: Path | None = None  # The folder of real recordings.
    precision: Literal["float32", "bfloat16"] = "float32"
    small: bool = False  # Tiny sizes, which show only that a row runs.
    rounds: int = 5
    seconds: float = 2.0  # The least length of a round, for each contender.
    alternate: bool = True  # When off, one contender runs all its rounds before the next starts.


class Timing(NamedTuple):
    """From a call that keeps its own time."""

    seconds: float
    compile_seconds: float = 0.0
    note: str = ""


class Work(NamedTuple):
    call: Callable[[], object]  # Does the work once, and waits for its end. It may return a `Timing`.
    items: int  # Pairs, frames or plans in one call.
    flops: float | None = None  # Of one call, as the plain model needs them.
    parameters: int | None = None  # Where both sides give a count, they must agree.


Contender = Callable[[Options], Work]  # It must pickle: a module's function, or a `partial` of one.


class Row(NamedTuple):
    title: str
    unit: str  # What `Work.items` counts.
    target: float | None  # The least ratio of jvo's rate to the best baseline's.
    ours: Contender
    baselines: Mapping[str, Contender]
    prepare: Callable[[Options], object] | None = None  # Writes what the contenders read.


class Measured(NamedTuple):
    name: str
    items: int
    rates: list[float]  # Items a second, in each round.
    compile_seconds: float
    peak_bytes: int
    flops_per_item: float | None
    parameters: int | None
    note: str

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)


class Comparison(NamedTuple):
    ours: Measured
    baseline: Measured  # The fastest.
    slower_baselines: list[Measured]

    @property
    def ratios(self) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.ours.rates, self.baseline.rates, strict=True)]


def compare(row: Row, options: Options) -> Comparison:
    if row.prepare:
        with _started("preparation", _Preparation(row.prepare), options):
            pass
    contenders = {"jvo": row.ours, **row.baselines}
    groups = [contenders] if options.alternate else [dict([entry]) for entry in contenders.items()]
    ours, *baselines = (measured for group in groups for measured in _in_turns(group, options))
    best, *slower = sorted(baselines, key=lambda baseline: -baseline.rate)
    if ours.parameters and best.parameters and ours.parameters != best.parameters:
        raise RuntimeError(f"{row.title}: jvo has {ours.parameters} parameters, not {best.parameters}")
    return Comparison(ours, best, slower)


def measure_alone(contender: Contender, options: Options) -> Measured:
    return _in_turns({"jvo": contender}, options)[0]


def _in_turns(contenders: Mapping[str, Contender], options: Options) -> list[Measured]:
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_started(name, make, options)) for name, make in contenders.items()]
        rounds = [_round(processes, options.seconds) for _ in range(options.rounds)]
    return [_joined(own) for own in zip(*rounds, strict=True)]


def _round(processes: Sequence["_Process"], seconds: float) -> list[Measured]:
    """Turns are short, so that a change in the machine's speed falls on all alike."""
    end, turns = time.perf_counter() + seconds * len(processes), []
    while not turns or time.perf_counter() < end:
        turns.append([process.measure() for process in processes])
    return [_joined(own) for own in zip(*turns, strict=True)]


def _joined(rounds: Sequence[Measured]) -> Measured:
    return rounds[-1]._replace(rates=[measured.rate for measured in rounds])


class _Preparation(NamedTuple):
    write: Callable[[Options], object]

    def __call__(self, options: Options) -> Work:
        self.write(options)
        return Work(lambda: None, 0)


class _Process(NamedTuple):
    name: str
    pipe: Connection

    def measure(self) -> Measured:
        self.pipe.send("measure")
        return self.answer()

    def answer(self) -> Measured:
        try:
            return self.pipe.recv()
        except EOFError:
            raise RuntimeError(f"{self.name} failed: see its error above") from None


@contextlib.contextmanager
def _started(name: str, contender: Contender, options: Options) -> Iterator[_Process]:
    context = multiprocessing.get_context("spawn")
    near, far = context.Pipe()
    child = context.Process(target=_serve, args=(name, contender, options, far))
    child.start()
    far.close()
    try:
        (process := _Process(name, near)).answer()
        yield process
    finally:
        near.close()
        child.join(10)
        child.kill()


def _serve(name: str, contender: Contender, options: Options, pipe: Connection) -> None:
    keep_freed_memory()  # As `jvo train` and `jvo predict` do. The baselines get it too.
    work = contender(options)
    first = _timed(work)
    pipe.send(None)
    with contextlib.suppress(EOFError):
        while pipe.recv():
            end, timings = time.perf_counter() + min(options.seconds, _TURN_SECONDS), []
            while not timings or time.perf_counter() < end:
                timings.append(_timed(work))
            seconds, last = statistics.median(timing.seconds for timing in timings), timings[-1]
            compiling = first.compile_seconds or max(first.seconds - seconds, 0)
            flops = work.flops and work.flops / work.items
            pipe.send(
                Measured(
                    name,
                    work.items,
                    [work.items / seconds],
                    compiling,
                    _peak_bytes(),
                    flops,
                    work.parameters,
                    last.note,
                )
            )


def _timed(work: Work) -> Timing:
    start = time.perf_counter()
    result = work.call()
    return result if isinstance(result, Timing) else Timing(time.perf_counter() - start)


def _peak_bytes() -> int:
    """The accelerator's, where the work ran on one. Else this process's or its largest child's."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if (jax := sys.modules.get("jax")) and (stats := jax.local_devices()[0].memory_stats()):
        return stats["peak_bytes_in_use"]
    most = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return most if sys.platform == "darwin" else 1024 * most
