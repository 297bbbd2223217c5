"""What a calibration leaves, learned by the bundle adjustment as one unknown that outlives each window.

For one camera it is the radial distortion. For a stereo pair it is an offset of all disparities, as from
principal points or a rectification that are a fraction of a pixel off: 0.2 pixels make a street 0.7 % too
long.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar
from jvo.geometry.projection import Points
from jvo.tracking.backend.bundle import Belief, CalibrationParameter
from jvo.tracking.config import SensorConfig
from jvo.tracking.sensors import lens
from jvo.tracking.sensors.rig import Rig

_USUAL_DISTORTION, _USUAL_DISPARITY_OFFSET = 0.01, 0.5  # Their deviations before anything is seen.
_NEGLIGIBLE_DISTORTION = 0.003
_SHARE = 0.05  # Of its information that a window counts for: windows overlap, and their matches share errors.
_MEMORY = 0.99  # For each keyframe. Heat and knocks change a rig.


def parameter(
    config: SensorConfig, rig: Rig, belief: Belief, shown: Points, weight: Scalar, rotation_share: Scalar
) -> CalibrationParameter:
    """For observations at `shown`. `rotation_share` is of the last change of view, squared."""
    zero = jnp.zeros_like(shown[0])
    if rig.mode == "stereo":
        slopes = jnp.stack([zero, zero, zero + 1 / (rig.intrinsics[0] * rig.baseline)])
        weight *= _SHARE * config.learn_disparity_offset
        return _faded(slopes, belief, _USUAL_DISPARITY_OFFSET, weight, 0.0)
    outwards = jnp.stack([rig.intrinsics[0] * shown[0], rig.intrinsics[1] * shown[1], zero])
    # A turn shows a lens plainly. Forward motion does not: patches that grow drift outwards, as a lens would.
    weight *= _SHARE * config.learn_distortion * rotation_share
    slopes = outwards * lens.squared_radius(rig.intrinsics, shown)
    return _faded(slopes, belief, _USUAL_DISTORTION, weight, _NEGLIGIBLE_DISTORTION)


def _faded(
    slopes: Float[Array, "3 keyframes landmarks"],
    belief: Belief,
    usual: float,
    weight: Scalar,
    negligible: float,
) -> CalibrationParameter:
    information = jnp.maximum(_MEMORY * belief.information, usual**-2)
    return CalibrationParameter(slopes, Belief(belief.mean, information), weight, negligible)
