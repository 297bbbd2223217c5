"""Work that may hang runs on a thread of its own, so that the caller can give up on it and say where."""

import collections
import contextlib
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

import jax
from jax.sharding import Mesh

from jvo.data.pipeline import as_numpy
from jvo.errors import JvoError
from jvo.training.devices import shard
from jvo.training.task import Batch

_T = TypeVar("_T")
_BATCHES_AHEAD = 2


class StallError(JvoError):
    """A stage of the run made no progress within `train.stall_seconds`."""


class Worker:
    """Runs calls in order. Unlike an executor's, its thread never keeps the program from ending."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="jvo-worker", daemon=True)
        self._stalled = False
        self._thread.start()

    def submit(self, call: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        self._jobs.put((future, call))
        return future

    def result(self, future: Future[_T], stage: str) -> _T:
        if not wait([future], self._limit_seconds).done:
            self._stalled = True
            raise StallError(
                f"{stage} stalled for over {self._limit_seconds:g} s. If it is only slow, raise "
                "train.stall_seconds. The same command resumes from the last checkpoint."
            )
        return future.result()

    def run(self, stage: str, call: Callable[[], _T]) -> _T:
        return self.result(self.submit(call), stage)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._jobs.put(None)
        self._thread.join(0 if self._stalled or kind is KeyboardInterrupt else self._limit_seconds)

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                job[0].set_result(job[1]())
            except BaseException as error:
                job[0].set_exception(error)
            del job  # It holds a batch.


@contextlib.contextmanager
def feed(dataset: Iterable[Batch], mesh: Mesh, limit_seconds: float) -> Iterator[Callable[[str], Batch]]:
    """Gives a function from a stage's name to the next batch, which was put on the devices ahead of time."""
    batches = as_numpy(dataset)

    def fetch() -> Batch:
        if (batch := next(batches, None)) is None:
            raise JvoError("the task's dataset ended. It must be endless, as jvo.data.batches makes it.")
        return shard(batch, mesh)

    with Worker(limit_seconds) as worker:
        ahead = collections.deque(worker.submit(fetch) for _ in range(_BATCHES_AHEAD))

        def next_batch(stage: str) -> Batch:
            ahead.append(worker.submit(fetch))
            return worker.result(ahead.popleft(), stage)

        try:
            yield next_batch
        finally:
            worker.submit(batches.close)


def compiled_ahead(fn: jax.stages.Wrapped) -> Callable[..., Callable[[], Any]]:
    """`prepare(*args)` compiles for shapes that are new and returns the call, which alone is timed."""
    executables: dict[Any, jax.stages.Compiled] = {}

    def prepare(*args: Any) -> Callable[[], Any]:
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(args))
        if shapes not in executables:
            executables[shapes] = fn.lower(*args).compile()
        return lambda: executables[shapes](*args)

    return prepare
