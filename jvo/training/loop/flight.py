"""Steps that the devices have been given, and how far the host may run ahead of their results.

Hosts must give their devices the same steps, or one would wait for ever. So no choice here rests on a host's
own clock or signals. Each host sends its news through the step, and acts on the highest, which all get back.
"""

import collections
import functools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from jvo.training.devices import shard
from jvo.training.update.step import StepOutput, TrainState
from jvo.training.worker import Worker

# Work that was given cannot be taken back, so this bounds how late a signal is obeyed and the bar is redrawn.
_MOST_SECONDS = 1.0
_MOST_BYTES = 512 * 2**20  # On each device, of what is kept in case a step diverges.
_MOST_STEPS = 100
_UNTIMED = 2**31 - 1  # Microseconds. Until a step has been timed, it counts as slow.


class Step(NamedTuple):
    number: int
    output: StepOutput
    evidence: dict[str, Any]  # What it was given, to write out if it diverges.


class Flight(Worker):
    """`launch` returns before its step has run. Only `land` waits on the devices."""

    def __init__(self, mesh: Mesh, limit_seconds: float) -> None:
        super().__init__(limit_seconds)
        self._most_microseconds = 1e6 * min(_MOST_SECONDS, limit_seconds / 4)  # No stall of many steps.
        self._steps: collections.deque[Step] = collections.deque()
        self._on_devices = functools.lru_cache(1)(
            lambda *news: shard(np.tile(np.array(news, np.int32), (len(mesh.local_devices), 1)), mesh)
        )
        self.stop_signal = 0  # The highest that any host has received, as far as all hosts know.
        self.forget_pace()

    def __len__(self) -> int:
        return len(self._steps)

    def forget_pace(self) -> None:
        self._own_microseconds = self._agreed_microseconds = _UNTIMED  # Of one step.
        self.resume_clock()

    def resume_clock(self) -> None:
        """After other work, such as an evaluation, which says nothing of a step's time."""
        self._since = time.perf_counter()

    @property
    def is_slow(self) -> bool:
        """Whether a single step is as long as all the work in flight may be."""
        return self._agreed_microseconds > self._most_microseconds

    @property
    def is_full(self) -> bool:
        kept = jax.tree.leaves(self._steps[-1].evidence)
        size = sum(x.dtype.itemsize * int(np.prod(x.sharding.shard_shape(x.shape))) for x in kept)
        most = min(
            _MOST_STEPS, _MOST_BYTES / max(size, 1), self._most_microseconds / self._agreed_microseconds
        )
        return len(self) >= most

    def is_busy(self) -> bool:
        """Whether the devices have work left."""
        return bool(self._steps) and not self._steps[-1].output.news.is_ready()  # type: ignore[attr-defined]

    def news(self, received_signal: int) -> jax.Array:
        """This host's, as the step's last argument."""
        return self._on_devices(received_signal, self._own_microseconds)

    def launch(self, number: int, call: Callable[[], Any], evidence: dict[str, Any]) -> TrainState:
        def annotated() -> Any:
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                return call()

        state, output = self.run(f"training step {number}", annotated)
        self._steps.append(Step(number, output, evidence))
        return state

    def land(self, *, leave: int = 0) -> list[Step]:
        """Waits once, for all steps but the newest `leave`, and returns them with NumPy outputs."""
        if not (steps := [self._steps.popleft() for _ in range(len(self) - leave)]):
            return []
        first, last = steps[0].number, steps[-1].number
        stage = f"training step {first}" if first == last else f"training steps {first} to {last}"
        with jax.profiler.TraceAnnotation("wait for results"):
            outputs = self.run(stage, lambda: jax.device_get([step.output for step in steps]))
        signal, self._agreed_microseconds = outputs[-1].news.tolist()
        self.stop_signal = max(self.stop_signal, signal)
        seconds = (time.perf_counter() - self._since) / len(steps)
        self._own_microseconds = int(np.clip(1e6 * seconds, 1, _UNTIMED))
        self.resume_clock()
        return [step._replace(output=output) for step, output in zip(steps, outputs, strict=True)]
