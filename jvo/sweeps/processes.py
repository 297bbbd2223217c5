"""Runs trials side by side, each as `jvo train` in a process that sees one device."""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_POLL_SECONDS = 0.1
_COUNT_GPUS = "import jax; print(sum(device.platform == 'gpu' for device in jax.local_devices()))"


class Job(NamedTuple):
    name: str
    arguments: Sequence[str]  # Of `jvo train`.
    log: Path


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
    jobs: Sequence[Job], devices: Sequence[str | None], finished: Callable[[Job, int], None]
) -> None:
    """Calls `finished` with each exit status. On Ctrl-C or SIGTERM, the running trials save and end."""
    waiting, free = collections.deque(jobs), collections.deque(devices)
    running: dict[subprocess.Popen[bytes], tuple[Job, str | None]] = {}
    try:
        with _terminating_like_ctrl_c():
            while waiting or running:
                while waiting and free:
                    job, device = waiting.popleft(), free.popleft()
                    running[_start(job, device)] = job, device
                time.sleep(_POLL_SECONDS)
                for process in [process for process in running if process.poll() is not None]:
                    job, device = running.pop(process)
                    free.append(device)
                    finished(job, process.returncode)
    finally:
        for process in running:
            process.terminate()
        for process in running:
            process.wait()


def _start(job: Job, device: str | None) -> subprocess.Popen[bytes]:
    environment = {**os.environ, **({} if device is None else {"CUDA_VISIBLE_DEVICES": device})}
    command = [sys.executable, "-m", "jvo.main", "train", *job.arguments]
    with job.log.open("ab") as log:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)


@contextlib.contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, earlier or signal.SIG_DFL)
        yield
