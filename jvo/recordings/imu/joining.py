"""Puts a gyroscope and an accelerometer that have their own stamps on the gyroscope's."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jvo.recordings.imu.checks import MAX_READING, is_gap
from jvo.recordings.imu.samples import Imu


class Readings(NamedTuple):
    """Of one sensor."""

    stamps: Float[np.ndarray, " samples"]
    values: Float[np.ndarray, "samples channels"]

    def at(self, stamps: Float[np.ndarray, " times"]) -> Float[np.ndarray, "times channels"]:
        """Interpolated linearly, and held beyond the ends."""
        return np.column_stack([np.interp(stamps, self.stamps, channel) for channel in self.values.T])


def joined(origin: str, gyroscope: Readings, accelerometer: Readings) -> Imu:
    """Nothing is made up past the accelerometer's ends or in its gaps: those become the IMU's."""
    if not np.array_equal(gyroscope.stamps, accelerometer.stamps):
        valid = (np.abs(accelerometer.values) <= MAX_READING).all(axis=1)
        known, rows = np.unique(accelerometer.stamps[valid], return_index=True)
        is_whole_step = np.concatenate([[False], ~is_gap(known), [False]])
        covered = is_whole_step[np.searchsorted(known, gyroscope.stamps)] | np.isin(gyroscope.stamps, known)
        gyroscope = Readings(gyroscope.stamps[covered], gyroscope.values[covered])
        if not covered.any():
            accelerometer = gyroscope  # Both are empty.
        else:
            resampled = Readings(known, accelerometer.values[valid][rows]).at(gyroscope.stamps)
            accelerometer = Readings(gyroscope.stamps, resampled)
    return Imu(
        origin=origin,
        stamps=gyroscope.stamps,
        angular_velocities=gyroscope.values,
        accelerations=accelerometer.values,
    )
