"""Units of time: files count in seconds, milliseconds, microseconds or nanoseconds, and seldom say which."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jvo.errors import UserError
from jvo.trajectory.table import mostly_numbers, read_table

if TYPE_CHECKING:
    from jaxtyping import Float

PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_EPOCH_SECONDS = (9e8, 2.5e9)  # Unix time from 1998 to 2049, which also covers GPS time from 2008.
_LONGEST_STEP_SECONDS = 2e3


def detect_time_unit(times: Float[np.ndarray, " n"], otherwise: str | None = None) -> str:
    """The unit that makes the times dates; or else `otherwise`, or one that gives a sensor's rate."""
    steps = np.diff(np.sort(times[:1000]))
    steps = np.sort(steps[steps > 0])
    step = steps[len(steps) // 2] if len(steps) else 0.0
    for unit, per_second in PER_SECOND.items():
        is_date = _EPOCH_SECONDS[0] < times[0] / per_second < _EPOCH_SECONDS[1]
        if is_date and (step == 0 or 1e-4 < step / per_second < _LONGEST_STEP_SECONDS):
            return unit
    # Milliseconds from zero cannot be told from frame numbers, so they need a header or a flag.
    return otherwise or ("ns" if step > 1e6 else "us" if step > _LONGEST_STEP_SECONDS else "s")


def are_frame_numbers(values: Float[np.ndarray, " n"]) -> bool:
    """Whether a column could count frames: whole numbers, from 0 to well below any date."""
    return bool(values.min() >= 0 and values.max() < 1e8 and not (values % 1).any())


def unit_in_name(name: str) -> str | None:
    """The unit that a column's name states, as in `timestamp [ns]` or `time_ms`."""
    last = re.findall(r"[a-z]+", re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", name.lower()))[-1:]
    for unit, long_name in UNIT_NAMES.items():
        if last and last[0] in (unit, f"{unit}ec", f"{unit}ecs", long_name):
            return unit
    return None


def read_times(path: Path, unit: str | None = None) -> Float[np.ndarray, " n"]:
    """A file of one time to a line, such as KITTI's `times.txt`, in seconds."""
    table = read_table(path, mostly_numbers)
    if table.width() != 1:
        raise UserError(
            f"{table.place(0)}: found {table.width()} values, but expected one time to a line, "
            "written with a decimal point."
        )
    times = table.numbers(expected="a time")[:, 0]
    stated = next((unit_in_name(names[0]) for _, names, _ in table.headers() if len(names) == 1), None)
    return times / PER_SECOND[unit or stated or detect_time_unit(times)]
