"""The scale of a monocular path, from an IMU or from guesses of its motion, such as a network's metres.

The core keeps its own unit. This fits the factor between the two, and adds the path's steps up again in the
guesses' unit. Where the camera measures no step, as before an initialisation, the guess stands in.
"""

import dataclasses
import math

import numpy as np
from jaxtyping import Float

from jvo.tracking.records import Estimate, Status

_Pose = Float[np.ndarray, "4 4"]
_SETTLED = 0.01  # The deviation of an IMU's scale, as a share, from which on results need not wait for it.
_MEMORY = 0.97  # For each keyframe. The map's unit drifts, so old steps fade.
LEAST_AGREEMENT = 0.7  # The cosine between guessed and measured steps below which the guesses are wrong.


@dataclasses.dataclass
class Scale:
    """One map's factor. The guesses are the noisier, so they are regressed on the measured steps."""

    product: float = 0.0
    measured_square: float = 0.0
    guessed_square: float = 0.0

    def add(self, guessed: Float[np.ndarray, "3"], measured: Float[np.ndarray, "3"], memory: float) -> None:
        self.product = memory * self.product + float(guessed @ measured)
        self.measured_square = memory * self.measured_square + float(measured @ measured)
        self.guessed_square = memory * self.guessed_square + float(guessed @ guessed)

    @property
    def factor(self) -> float | None:
        """Guesses that point the wrong way still give their length: they must not shrink the path away."""
        if not (perfect := math.sqrt(self.measured_square * self.guessed_square)) > 0:
            return None
        return max(self.product, LEAST_AGREEMENT * perfect) / self.measured_square


@dataclasses.dataclass
class ImuScale:
    """One map's metres. Its final results wait until they are well known, so that all have one unit."""

    guessed: Scale | None  # These two serve if the IMU never gives any.
    default: float
    measured: float | None = None
    deviation: float = math.inf
    is_ready: bool = False

    def measure(self, factor: float, deviation: float) -> None:
        if self.measured is not None or not self.is_ready:
            self.measured, self.deviation = factor, deviation
            self.is_ready |= deviation < _SETTLED

    @property
    def factor(self) -> float:
        return self.measured or (self.guessed and self.guessed.factor) or self.default


class Guesses:
    """Converts guesses to the map's unit, and learns that unit from the live estimates."""

    def __init__(self) -> None:
        self.scale, self._factor = Scale(), np.inf
        self._last: Estimate | None = None
        self._guessed = np.zeros(3)  # In the world's axes, since the position was last measured.
        self._cosines, self._lengths = 0.0, 0.0

    @property
    def agreement(self) -> float | None:
        """The mean cosine between guessed and measured steps, weighted by the guesses' lengths."""
        return self._cosines / self._lengths if self._lengths else None

    def in_map_units(self, guess: _Pose) -> _Pose:
        """A new map starts near the unit of the one before. With none at all, only the rotation is left."""
        converted = guess.copy()
        converted[:3, 3] /= self._factor
        return converted

    def observe(self, estimate: Estimate, guess: _Pose | None) -> None:
        last, self._last = self._last, estimate
        if last is None:
            return
        self._guessed += np.nan if guess is None else last.T_world_camera[:3, :3] @ guess[:3, 3]
        measured = (estimate.T_world_camera - last.T_world_camera)[:3, 3]
        if estimate.map_number != last.map_number:
            self.scale = Scale()
        elif estimate.status == Status.TRACKING and last.status != Status.LOST:
            if np.isfinite(self._guessed).all():
                self.scale.add(self._guessed, measured, _MEMORY if estimate.is_keyframe else 1)
                self._cosines += float(self._guessed @ measured / (np.linalg.norm(measured) + 1e-30))
                self._lengths += float(np.linalg.norm(self._guessed))
            self._factor = self.scale.factor or self._factor
        if estimate.status != Status.STARTING or estimate.is_keyframe:
            self._guessed = np.zeros(3)


class ScaledPath:
    """Takes each frame's estimate in turn, and gives it back in a scale's unit."""

    def __init__(self) -> None:
        self._last: Estimate | None = None
        self._position = np.zeros(3)

    def rescale(self, factor: float) -> None:
        """The path so far, about its start."""
        self._position *= factor

    def extend(self, estimate: Estimate, guess: _Pose | None, scale: Scale | ImuScale) -> Estimate:
        last, self._last, covariance = self._last, estimate, estimate.covariance
        if last is None:
            return estimate
        held = Status.STARTING in (estimate.status, last.status) or estimate.map_number != last.map_number
        if scale.factor is not None and not held:
            self._position += scale.factor * (estimate.T_world_camera - last.T_world_camera)[:3, 3]
            factors = np.repeat([scale.factor, 1], 3)
            covariance = covariance * np.outer(factors, factors)
        else:
            step = np.zeros(3) if guess is None else guess[:3, 3]
            self._position += last.T_world_camera[:3, :3] @ step
            # Nothing is known of a guess's error, so it is taken to be as long as the guess.
            covariance = covariance.copy()
            covariance[:3], covariance[:, :3] = 0, 0
            covariance[:3, :3] = (step @ step or 1.0) * np.eye(3)
        pose = estimate.T_world_camera.copy()
        pose[:3, 3] = self._position
        return estimate._replace(T_world_camera=pose, covariance=covariance)

    def place(
        self, points_world: Float[np.ndarray, "n 3"], scale: Scale | ImuScale
    ) -> Float[np.ndarray, "m 3"]:
        """Landmarks near the path's end, in its unit. A map with no scale has none."""
        if scale.factor is None or self._last is None:
            return points_world[:0]
        return self._position + scale.factor * (points_world - self._last.T_world_camera[:3, 3])
