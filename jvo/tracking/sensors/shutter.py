"""Rolling shutters, and depth images that are not taken at the same moment as the colour ones.

Most cheap cameras read their rows out over nearly a whole frame. At 3 degrees a frame that stretches the
image by 5 %, which a rigid model takes for centimetres of translation. So each measurement is turned back by
what the camera turned between the middle of its frame and the moment of its row. The two delays involved are
learned while tracking, and stay at zero for a global shutter.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar, solve_positive
from jvo.geometry.projection import Intrinsics, Pixels, Points, divisor, project, unproject
from jvo.tracking.arrays import Flag
from jvo.tracking.sensors.lens import RadialDistortion, distort, undistort

AngularVelocity = Float[Array, "3 *#points"]  # The camera's rotation vector over one frame period.

# Normal equations with these columns: a step of the pose (6), the residual, the angular velocity (3) and the
# delays (2).
Equations = Float[Array, "12 12"]
OWN = np.array([0, 1, 2, 3, 4, 5, 7, 8, 9], np.int32)  # The unknowns of a single frame.
_DELAYS = np.array([6, 10, 11], np.int32)

_DAMPING = 1 / 0.3**2  # The information of a delay before anything is seen.
_TRUST = 0.1  # A frame's measurements share their errors, so they count for this share of their number.
_SCATTER = 0.15  # However many they are, one frame gives a delay no better than this.
_MEMORY = 0.98  # Unsynchronised sensors slide against each other, so old evidence fades.
_STEADY = 0.005  # In radians a frame. Smaller changes of angular velocity say little.
_VOTE, _WRONG = (
    0.15,
    0.1,
)  # One frame's share of the agreement, and the negative agreement that reverses the delays.
_UPSIDE_DOWN = 0.6  # The same for a readout from the top down, which few cameras but upturned ones lack.
_NEGLIGIBLE = 0.1  # Smaller delays are other errors in disguise.


class TimeCalibration(NamedTuple):
    """The readout time from the top row to the bottom one, and the depth image's time offset, in periods."""

    delays: Float[Array, "2"]
    information: Float[Array, "2 2"]
    # From -1 to 1: how far the fitted angular velocities have changed as the camera's turning did.
    sign_agreement: Scalar

    @classmethod
    def unknown(cls) -> Self:
        return cls(jnp.zeros(2), jnp.zeros((2, 2)), jnp.zeros(()))

    def applied(self) -> Float[Array, "2"]:
        return jnp.where(jnp.abs(self.delays) > _NEGLIGIBLE, self.delays, 0)

    def shutter_warps(
        self, angular_velocity: AngularVelocity
    ) -> tuple["RollingShutterWarp", "RollingShutterWarp"]:
        """Of the colour image and of the depth image."""
        readout, time_offset = self.applied()
        return RollingShutterWarp(
            jnp.zeros_like(angular_velocity), readout * angular_velocity
        ), RollingShutterWarp(time_offset * angular_velocity, readout * angular_velocity)

    def updated(self, equations: Equations) -> "TimeCalibration":
        """Recursive least squares on a frame's normal equations, with its own unknowns eliminated."""
        own, across = equations[OWN][:, OWN], equations[OWN][:, _DELAYS]
        reduced = _TRUST * (equations[_DELAYS][:, _DELAYS] - across.T @ solve_positive(own, across))
        reduced = solve_positive(jnp.eye(2) + _SCATTER**2 * reduced[1:, 1:], reduced[1:])
        gradient, information = reduced[:, 0], reduced[:, 1:]
        total = _MEMORY * self.information + information
        gradient += information @ (self.applied() - self.delays)
        step = solve_positive(total + _DAMPING * jnp.eye(2), gradient)
        sound = jnp.isfinite(step).all()
        return TimeCalibration(
            jnp.clip(self.delays + jnp.where(sound, step, 0), -1, 1),
            jnp.where(sound, total, 0),
            self.sign_agreement,
        )

    def checked(self, fitted: AngularVelocity, turned: AngularVelocity) -> tuple["TimeCalibration", Flag]:
        """Reverses the delays if they have the wrong sign, and says whether it did.

        The images show only delays times changes of angular velocity, so reversing both fits them as well. It
        takes the camera's turning to tell: `fitted` and `turned` are those changes since the keyframe, by
        each account.
        """
        vote = 2 * (fitted * turned).sum() / ((fitted**2).sum() + (turned**2).sum() + _STEADY**2)
        sign_agreement = self.sign_agreement + _VOTE * (vote - self.sign_agreement)
        wrong = sign_agreement < -jnp.where(self.delays[0] > _NEGLIGIBLE, _UPSIDE_DOWN, _WRONG)
        return TimeCalibration(
            jnp.where(wrong, -self.delays, self.delays),
            self.information,
            jnp.where(wrong, -sign_agreement, sign_agreement),
        ), wrong

    def extend(
        self, rows: Float[Array, "2 7 n"], now: "Moment", then: "Moment", is_depth: Array
    ) -> Float[Array, "2 12 n"]:
        """Appends to `rows` their derivatives by the frame's angular velocity and by the two delays.

        Each of those acts as a turn of the camera. `is_depth` says which of the two rows come from depth
        images.
        """
        by_turn, is_depth = rows[:, 3:6], is_depth[:, None, None]
        readout, time_offset = self.applied()
        by_angular_velocity = by_turn * (readout * now.row_time + time_offset * is_depth)
        turns = (
            now.angular_velocity * now.row_time - then.angular_velocity * then.row_time,
            is_depth * (now.angular_velocity - then.angular_velocity),
        )
        by_delays = (sum(by_turn[:, k] * turn[..., k, :] for k in range(3)) for turn in turns)
        return jnp.concatenate([rows, by_angular_velocity, jnp.stack(list(by_delays), axis=1)], axis=1)


class Moment(NamedTuple):
    """When within a frame each point was seen, and how fast the camera was turning."""

    row_time: Float[Array, " n"]
    angular_velocity: AngularVelocity


class RollingShutterWarp(NamedTuple):
    """How far the camera had turned when it took an image's middle row, and how much more over all rows."""

    at_middle: AngularVelocity
    over_rows: AngularVelocity
    distortion: RadialDistortion | None = None  # The other way in which an image can differ from a pinhole's.

    @classmethod
    def none(cls) -> Self:
        return cls(jnp.zeros((3, 1)), jnp.zeros((3, 1)))

    def squared_turn(self) -> Scalar:
        return (self.at_middle**2).sum() + (self.over_rows**2).sum()

    def undo(self, intrinsics: Intrinsics, points: Points) -> Points:
        """From points as the image shows them, to what a global shutter would have shown."""
        if self.distortion is not None:
            points = undistort(intrinsics, self.distortion, points)
        return _turn(points, self.at_middle + self.over_rows * row_time(intrinsics, points))

    def apply(self, intrinsics: Intrinsics, points: Points) -> Points:
        """The inverse of `undo`. The row that sets the turn depends on the turn, so it takes two rounds."""
        shown = points
        for _ in range(2):
            shown = _turn(points, -self.at_middle - self.over_rows * row_time(intrinsics, shown))
        return shown if self.distortion is None else distort(intrinsics, self.distortion, shown)

    def undo_pixels(self, intrinsics: Intrinsics, pixels: Pixels) -> Pixels:
        return project(
            intrinsics, self.undo(intrinsics, unproject(intrinsics, pixels, jnp.zeros_like(pixels[0])))
        )[:2]


def row_time(intrinsics: Intrinsics, points: Points) -> Float[Array, "*points"]:
    """From about -0.5 at the top of the image to 0.5 at the bottom."""
    return jnp.clip(points[1] / divisor(points) * intrinsics[1] / (2 * jnp.maximum(intrinsics[3], 1)), -1, 1)


def _turn(points: Points, turn: AngularVelocity) -> Points:
    (x, y, z, w), (a, b, c) = points, turn
    return jnp.stack([x + b * z - c * y, y + c * x - a * z, z + a * y - b * x, w])
