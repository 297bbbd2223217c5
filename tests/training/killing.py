"""Kills a training process at a chosen moment."""

import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path


def is_saving(run: Path) -> bool:
    return any(run.glob("checkpoints/*orbax-checkpoint-tmp*"))


def kill_when(process: subprocess.Popen, is_due: Callable[[], bool]) -> None:
    while not is_due():
        if process.poll() is not None:
            raise RuntimeError(f"it ended with status {process.returncode} before it could be killed")
        time.sleep(0.001)
    process.send_signal(signal.SIGKILL)
    process.wait()
