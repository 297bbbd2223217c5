"""One worker: a fresh Python that is handed a function, and calls it on each job that it is sent.

It is neither forked, which JAX's threads and a GPU's driver do not survive, nor started by multiprocessing,
which would run the user's script again.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from typing import Any

from jvo.data.workers.packing import SharedFile, receive, send, unpack
from jvo.errors import JvoError

_ENVIRONMENT = {
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "HIP_VISIBLE_DEVICES": "",
    # There is a worker for each core.
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"),
}
# A scheduler signals every process of a job. The trainer still needs its batches until it has saved.
_PROGRAM = """\
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
from jvo.data.workers.process import serve
serve()
"""


class WorkerError(RuntimeError):
    """A fault in a loader's code. Its text is the worker's traceback."""


class Process:
    """The training process's end of a worker. One thread at a time may call it."""

    def __init__(self, function: SharedFile) -> None:
        self._connection, theirs = socket.socketpair()
        self._connection.settimeout(None)  # A program may have set a default.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno()), str(function.descriptor)],
                stdin=subprocess.PIPE,  # Nothing is written. It closes when this process ends, in any way.
                pass_fds=[theirs.fileno(), *(file.descriptor for file in SharedFile.existing)],
                env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,  # Out of Ctrl-C's reach.
            )

    def __call__(self, job: Any) -> Any:
        try:
            send(self._connection, job)
            result, error = receive(self._connection)
        except OSError:
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise JvoError(
                f"a process that loads the data has ended ({cause}). If memory ran out, lower train.workers "
                "or task.cache_megabytes. The same command resumes from the last checkpoint."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        with self._process, self._connection:
            self._process.kill()


def serve() -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    connection, packed = socket.socket(fileno=int(sys.argv[1])), SharedFile(int(sys.argv[2])).mapped()
    connection.settimeout(None)
    function = None
    reply: tuple[Any, Exception | None]
    try:
        while True:
            job = receive(connection)
            try:
                function = function or unpack(packed)
                reply = function(job), None
            except JvoError as error:
                reply = None, error
            except Exception:
                reply = None, WorkerError(traceback.format_exc())
            send(connection, reply)
    except ConnectionError:
        os._exit(0)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)
