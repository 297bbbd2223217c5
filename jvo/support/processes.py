"""Runs jvo's commands side by side, each in a process that sees one device."""

import collections
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from jvo.errors import UserError
from jvo.support.signals import caught_signals, end_as

_POLL_SECONDS = 0.1
_COUNT_GPUS = "import jax; print(sum(device.platform == 'gpu' for device in jax.local_devices()))"


class Job(NamedTuple):
    name: str
    arguments: Sequence[str]  # Of `jvo`, from the command's name on.
    log: Path

    def last_words(self) -> str:
        """The log's last line, which for a failure is its message."""
        return self.log.read_text(errors="replace").strip().rpartition("\n")[2]


def named_devices(text: str | None) -> list[str | None]:
    """Those of --devices."""
    names = [] if text is None else [name.strip() for name in text.split(",")]
    if not all(names):
        raise UserError(f"--devices is '{text}'. Give the GPUs' numbers, as in 0,1.")
    return [*names]


def find_devices() -> list[str | None]:
    """The name of each GPU or, with none, one place that has all there is."""
    # Asked of another process, because JAX keeps the memory of every GPU that it has seen.
    counted = subprocess.run(
        [sys.executable, "-c", _COUNT_GPUS], capture_output=True, text=True
    ).stdout.strip()
    count = int(counted) if counted.isdecimal() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [*(visible.split(",")[:count] if visible else map(str, range(count)))] or [None]


def run_jobs(
    jobs: Iterable[Job], devices: Sequence[str | None], finished: Callable[[Job, int], None]
) -> None:
    """Takes a job only when a device is free, and calls `finished` with each exit status.

    A device that is listed twice runs two jobs. On Ctrl-C or SIGTERM, the running jobs save and end.
    """
    waiting, free = iter(jobs), collections.deque(devices)
    running: dict[subprocess.Popen[bytes], tuple[Job, str | None]] = {}
    try:
        with caught_signals() as received:
            while not received:
                while free and (job := next(waiting, None)):
                    device = free.popleft()
                    running[_start(job, device, is_shared=devices.count(device) > 1)] = job, device
                if not running:
                    break
                time.sleep(_POLL_SECONDS)
                # A job that the same Ctrl-C ended has not failed.
                for process in [each for each in running if each.poll() is not None and not received]:
                    job, device = running.pop(process)
                    free.append(device)
                    finished(job, process.returncode)
        if received:
            end_as(received[0])
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.wait()


def _start(job: Job, device: str | None, *, is_shared: bool) -> subprocess.Popen[bytes]:
    environment = {**os.environ, **({} if device is None else {"CUDA_VISIBLE_DEVICES": device})}
    if is_shared:  # Or the first process would take most of a GPU's memory.
        environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    command = [sys.executable, "-m", "jvo.main", *job.arguments]
    with job.log.open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
