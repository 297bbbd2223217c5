"""TensorBoard's event file. tensorboardX's own writer has a thread, which on a full disk hangs the run."""

import re
import time
from pathlib import Path
from typing import Any

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog

from jvo.report.page import Picture


class Board:
    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(exist_ok=True)
        # Absolute, or a folder named like a bucket would be taken for one. Unique, or it would be replaced.
        self._writer = EventsWriter(str(folder.absolute() / "events"), f".{time.time_ns()}")
        # From here on, it hides what a run logged before it lost that work.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def scalar(self, tag: str, value: float, step: int) -> None:
        self._write(step, summary=summary.scalar(_clean(tag), value))

    def image(self, tag: str, pixels: Picture, step: int) -> None:
        self._write(step, summary=summary.image(_clean(tag), pixels, dataformats="HWC"))

    def close(self) -> None:
        self._writer.close()

    def _write(self, step: int, **content: Any) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()


def _clean(tag: str) -> str:
    return re.sub(r"[^\w/]+", "_", tag)  # tensorboardX warns of most other characters.
