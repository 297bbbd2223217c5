"""The self-supervised loss: at the right motion, the warped target has the source's colour and depth."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.geometry.rigid import Pose, invert
from jvo.geometry.warp import reciprocal, reproject, sample
from jvo.tasks.pairs.pair import Pair
from jvo.tasks.pairs.transforms import scaled_intrinsics

_Scalar = Float[Array, ""]
_Mask = Bool[Array, "height width"]
_Planes = Float[Array, "2 height width 5"]  # Colour, inverse depth, and the share of pixels with a reading.
_LEVELS = 4  # The coarse ones still point the way from several pixels off.
_SMALLEST_SIDE = 6
_NEARER = 0.1  # A surface that is nearer than a point by this share hides it.


def consistency(pair: Pair, T_source_target: Pose) -> dict[str, _Scalar]:
    """For one pair: the mean absolute difference of colour, and the relative one of depth.

    Both are means over a pyramid, and over the source's pixels that the target sees and has depth for.
    """
    assert pair.depth is not None and pair.intrinsics is not None
    planes = jnp.concatenate([pair.colour, jnp.stack([reciprocal(pair.depth), pair.depth > 0], -1)], -1)
    intrinsics, errors = pair.intrinsics, list[tuple[_Scalar, _Scalar]]()
    while len(errors) < _LEVELS and min(planes.shape[1:3]) >= _SMALLEST_SIDE:
        errors.append(_compare(planes, intrinsics, invert(T_source_target)))
        planes, intrinsics = _halved(planes), scaled_intrinsics(intrinsics, jnp.full(2, 0.5))
    photometric, depth = jnp.array(errors).mean(0)
    return {"photometric_loss": photometric, "depth_loss": depth}


def _compare(
    planes: _Planes, intrinsics: Float[Array, " 4"], T_target_source: Pose
) -> tuple[_Scalar, _Scalar]:
    source = planes[0]
    column, row, expected, seen = reproject(T_target_source, intrinsics, _inverse_depth(source))
    target = sample(planes[1], column, row)
    measured = _inverse_depth(target)
    hidden = measured > (1 + _NEARER) * expected
    visible = seen & (source[..., 4] > 0.5) & (target[..., 4] > 0.5) & ~hidden
    colour, wanted = target[..., :3], source[..., :3]
    exposure = jax.lax.stop_gradient(_mean(wanted.mean(-1), visible) / _mean(colour.mean(-1), visible))
    depth_error = jnp.abs(measured - expected) * reciprocal(measured + expected)
    return _mean(jnp.abs(exposure * colour - wanted).mean(-1), visible), _mean(depth_error, visible)


def _mean(values: Float[Array, "height width"], mask: _Mask) -> _Scalar:
    """A trace of the worst value, 1, is always counted, so that looking away never scores well."""
    return (jnp.where(mask, values, 0).mean() + 1e-3) / (mask.mean() + 1e-3)


def _inverse_depth(planes: Float[Array, "height width 5"]) -> Float[Array, "height width"]:
    """The mean of the readings alone, where averaging or sampling has mixed them with holes."""
    return planes[..., 3] / jnp.maximum(planes[..., 4], 0.5)


def _halved(planes: _Planes) -> _Planes:
    rows, columns = planes.shape[1] // 2, planes.shape[2] // 2
    return planes[:, : 2 * rows, : 2 * columns].reshape(2, rows, 2, columns, 2, -1).mean((2, 4))
