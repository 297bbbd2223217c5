"""An IMU's readings as a function of time, which is linear between the samples."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from jvo.errors import UserError

_KEPT_SECONDS = 30.0  # Of a live IMU's samples, before the last that were added.
_LONGEST_GAP, _LONGEST_STEP = 0.06, 0.1  # In seconds. Over a longer one, the mean reading says too little.


class Signal(NamedTuple):
    stamps: Float[np.ndarray, " samples"]
    readings: Float[np.ndarray, "samples 6"]  # Angular velocity, then specific force.
    integrals: Float[np.ndarray, "samples 6"]
    unreliable: Float[np.ndarray, "stretches 2"]

    @classmethod
    def empty(cls, unreliable: ArrayLike = ()) -> Self:
        return cls(np.zeros(0), np.zeros((0, 6)), np.zeros((0, 6)), np.reshape(unreliable, (-1, 2)))

    def extended(self, rows: Float[np.ndarray, "samples 7"], now: float | None = None) -> "Signal":
        """With rows of a stamp and six readings. Those that it has already are passed over.

        Samples from long before `now` are forgotten.
        """
        rows = np.asarray(rows, np.float64)
        if not rows.size:
            return self
        if rows.ndim != 2 or rows.shape[1] != 7 or not np.isfinite(rows).all():
            raise UserError(
                "the IMU's samples must be finite rows of seven: the stamp in seconds, the angular velocity "
                "in rad/s and the acceleration in m/s²."
            )
        latest = np.maximum.accumulate(
            np.append(self.stamps[-1] if len(self.stamps) else -np.inf, rows[:, 0])
        )
        rows = rows[np.diff(latest) > 0]
        stamps, readings = np.append(self.stamps, rows[:, 0]), np.vstack([self.readings, rows[:, 1:]])
        known = self.integrals if len(self.stamps) else np.zeros((1, 6))
        new = slice(len(known) - 1, None)
        areas = np.diff(stamps[new])[:, None] * (readings[new][:-1] + readings[new][1:]) / 2
        integrals = np.vstack([known, known[-1] + areas.cumsum(0)])
        first = 0 if now is None else min(np.searchsorted(stamps, now - _KEPT_SECONDS), len(stamps) - 1)
        return Signal(stamps[first:], readings[first:], integrals[first:], self.unreliable)

    def integral(self, times: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape 6"]:
        """From some fixed moment to each time. Beyond the samples, the nearest one is held."""
        before, after = self._neighbours(times)
        since, span = ((later - self.stamps[before])[..., None] for later in (times, self.stamps[after]))
        slope = (self.readings[after] - self.readings[before]) / np.where(span > 0, span, 1)
        return self.integrals[before] + since * (self.readings[before] + since * slope / 2)

    def gaps(self, times: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        """The length of the stretch between two samples, or beyond them all, that each time lies in."""
        before, after = self._neighbours(times)
        return np.maximum(self.stamps[after], times) - np.minimum(self.stamps[before], times)

    def are_reliable(self, times: Float[np.ndarray, " steps+1"]) -> Bool[np.ndarray, " steps"]:
        """Of the steps between these times."""
        starts, ends = times[:-1], times[1:]
        spoiled = ((self.unreliable[:, :1] < ends) & (starts < self.unreliable[:, 1:])).any(0)
        return ~spoiled & (self.gaps(ends) < _LONGEST_GAP) & (ends - starts < _LONGEST_STEP)

    def _neighbours(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        after = np.searchsorted(self.stamps, times)
        return np.maximum(after - 1, 0), np.minimum(after, len(self.stamps) - 1)
