"""Feeds the core an IMU's samples frame by frame, once the images have shown how they are to be read."""

import collections

import numpy as np
from jaxtyping import Float

from jvo.errors import UserError
from jvo.recordings.imu.samples import Imu, ImuNoise
from jvo.tracking.records import Estimate
from jvo.tracking.runtime.imu.monitor import DELAY, ImuFindings, Monitor, Reading
from jvo.tracking.runtime.imu.signal import Signal
from jvo.tracking.sensors.imu import STEPS, ImuModel, Samples
from jvo.tracking.state import ImuOutput

_USUAL_NOISE = ImuNoise(2e-4, 3e-3, 4e-5, 3e-3)  # Of the IMUs in phones and action cameras.
_STATED_PLACE, _UNKNOWN_PLACE = 0.002, 0.05  # Deviations of the IMU's position, in metres.
_BRIDGED = 2.0  # Seconds with no samples, or of a clock set back, after which the core starts the IMU anew.
_INSTANT = 1e-4  # The seconds between two frames that have one stamp.


def imu_model(imu: Imu) -> ImuModel:
    """A transform with no translation is taken to state only the rotation."""
    densities, walks = np.array(imu.noise or _USUAL_NOISE, np.float32).reshape(2, 2)
    position = np.array((0, 0, 0) if imu.T_camera_imu is None else imu.T_camera_imu[:3, 3], np.float32)
    deviation = np.float32(_STATED_PLACE if position.any() else _UNKNOWN_PLACE)
    return ImuModel(densities, walks, position, deviation)  # type: ignore[arg-type]


def no_samples() -> Samples:
    return Samples(np.zeros((STEPS, 6), np.float32), np.float32(0), np.ones(STEPS, bool))  # type: ignore[arg-type]


class ImuStream:
    """`samples` comes before a frame's step, and `observe` after it."""

    def __init__(self, imu: Imu) -> None:
        rows = np.column_stack([imu.stamps, imu.angular_velocities, imu.accelerations])
        self._signal, self._monitor = Signal.empty(imu.unreliable).extended(rows), Monitor(imu)
        self._observed: collections.deque[tuple[Estimate, ImuOutput]] = collections.deque()
        self._frames = self._missed = 0
        self._reading: Reading | None = None
        self._end = 0.0  # Of the last frame's samples, on the IMU's clock.
        self._integral: Float[np.ndarray, "6"] | None = None  # Up to there.

    def extend(self, rows: Float[np.ndarray, "samples 7"], now: float | None) -> None:
        self._signal = self._signal.extended(rows, now)

    def samples(self, stamp: float | None) -> Samples:
        """From the frame before to the one at `stamp`."""
        if stamp is None:
            raise UserError("a tracker with an IMU needs each frame's `stamp`, in seconds.")
        self._catch_up(self._frames - DELAY)
        self._frames += 1
        before, self._reading = self._reading, self._monitor.reading
        if self._reading is None:
            return no_samples()
        start, self._end = self._end, stamp + self._reading.alignment.time_offset
        is_missing = self._signal.gaps(np.array(self._end)) > _BRIDGED
        if self._reading is not before or is_missing or self._end < start - _BRIDGED:
            self._integral, self._missed = None, self._missed + int(is_missing)
            return no_samples()
        self._end = max(self._end, start + _INSTANT)
        times = np.linspace(start, self._end, STEPS + 1)
        integrals, reliable = self._signal.integral(times), self._signal.are_reliable(times)
        # The last frame may have come before its last samples. What was assumed of them is made good now.
        if self._integral is not None:
            integrals[0] = self._integral
        self._integral = integrals[-1] if reliable[-1] else None
        seconds = self._end - start
        readings = self._reading.in_camera_axes(np.diff(integrals, axis=0) * STEPS / seconds)
        return Samples(np.float32(readings), np.float32(seconds), reliable)  # type: ignore[arg-type]

    def observe(self, estimate: Estimate, output: ImuOutput) -> None:
        """Takes a frame's live estimate."""
        self._observed.append((estimate, output))

    def finish(self) -> None:
        self._catch_up(self._frames)

    def findings(self) -> ImuFindings:
        found = self._monitor.findings()
        missed = [f"The IMU has no samples for {self._missed} frames, which were tracked without it."]
        return found._replace(notes=(*found.notes, *missed * bool(self._missed)))

    def _catch_up(self, frame: int) -> None:
        while self._observed and self._observed[0][0].frame <= frame:
            self._monitor.observe(self._signal, *self._observed.popleft())
