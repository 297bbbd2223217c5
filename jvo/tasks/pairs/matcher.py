"""A small network that matches two nearly aligned frames, and a least-squares fit of the motion to it.

Frames are cut into cells. The network gives each cell a flow and a weight; the motion whose flow agrees best
follows in closed form. The network thus learns only to match, which takes far fewer examples than learning
the geometry too, and holds for any camera.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.rigid import Pose, full_precision, invert
from jvo.geometry.warp import pixel_rays, reproject
from jvo.nn.layers import Features
from jvo.tasks.pairs.config import MATCHER_CELL
from jvo.tasks.pairs.motion import Motion

Flow = Float[Array, "*batch rows columns 2"]  # In pixels, x first.
Cells = Float[Array, "*batch rows columns"]

_RADIUS = 3  # Cells searched on each side.
_OFFSETS = np.stack(np.meshgrid(*[np.arange(-_RADIUS, _RADIUS + 1)] * 2), -1).reshape(-1, 2)
_SHARPNESS = 12.0  # Turns cosine similarities into logits.
_DAMPING = 1.0  # In squared pixels for each squared metre or radian. It matters only where nothing is seen.


class Matcher(nn.Module):
    width: int

    def setup(self) -> None:
        self.encoder = nn.Sequential(
            [
                nn.Conv(self.width // 2 + self.width % 2, (4, 4), 2),
                nn.relu,
                nn.Conv(self.width, (4, 4), 2),
                nn.relu,
                nn.Conv(self.width, (3, 3)),
            ]
        )
        self.head = nn.Sequential(
            [
                nn.Dense(self.width),
                nn.relu,
                nn.Conv(self.width, (3, 3)),
                nn.relu,
                nn.Dense(4, kernel_init=nn.initializers.zeros),
            ]
        )
        self.depth_head = nn.Sequential(
            [nn.Dense(self.width), nn.relu, nn.Dense(1, kernel_init=nn.initializers.zeros)]
        )

    def describe(self, frame: Features) -> Features:
        """A unit vector for each cell."""
        x = self.encoder(frame)
        return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-4)

    def guess_inverse_depth(self, features: Features, rays: Float[Array, "b rows columns 2"]) -> Cells:
        """For cells that have no reading. It learns from the error of the motion alone."""
        x = self.depth_head(jnp.concatenate([features, 4 * rays.astype(features.dtype)], axis=-1))
        return 0.2 * jnp.exp(3 * jnp.tanh(x[..., 0].astype(jnp.float32)))

    def __call__(self, source: Features, target: Features, coverage: Features) -> tuple[Flow, Flow]:
        """Each source cell's flow into the target, and a weight for each of its two components."""
        scores = _correlate(source, target)
        chances = nn.softmax(_SHARPNESS * scores)
        flow = chances @ (MATCHER_CELL * _OFFSETS).astype(chances.dtype)
        clues = [
            chances,
            scores.max(-1, keepdims=True),
            flow / MATCHER_CELL,
            coverage.astype(flow.dtype),
            source,
        ]
        correction, log_weights = jnp.split(self.head(jnp.concatenate(clues, -1)).astype(jnp.float32), 2, -1)
        return flow + correction, jnp.exp(5 * jnp.tanh(log_weights / 5))


def to_cells(plane: Float[Array, "*batch height width"]) -> Cells:
    """The mean over each cell."""
    *batch, height, width = plane.shape
    cut = plane.reshape(*batch, height // MATCHER_CELL, MATCHER_CELL, width // MATCHER_CELL, MATCHER_CELL)
    return cut.mean((-3, -1))


def cell_intrinsics(intrinsics: Float[Array, "*batch 4"]) -> Float[Array, "*batch 4"]:
    half_pixel = jnp.array([0, 0, 0.5, 0.5])
    return (intrinsics + half_pixel) / MATCHER_CELL - half_pixel


def rigid_flow(T_source_moved: Pose, intrinsics: Float[Array, " 4"], inverse_depth: Cells) -> Flow:
    """The flow of each cell when the camera moves."""
    column, row, *_ = reproject(invert(T_source_moved), cell_intrinsics(intrinsics), inverse_depth)
    rows, columns = jnp.indices(inverse_depth.shape)
    return MATCHER_CELL * jnp.stack([column - columns, row - rows], axis=-1)


@full_precision
def fit_motion(
    motion: Motion, flow: Flow, weights: Flow, intrinsics: Float[Array, " 4"], inverse_depth: Cells
) -> Float[Array, " size"]:
    """The small motion whose `rigid_flow` is nearest to `flow`, to first order."""
    x, y = pixel_rays(cell_intrinsics(intrinsics), inverse_depth.shape)
    points = jnp.stack([x, y, jnp.ones_like(x), inverse_depth], axis=-1)
    generators = jax.jacfwd(motion.to_pose)(jnp.zeros(motion.size))[:3]
    velocity = -jnp.einsum("ijk,rcj->rcik", generators, points)
    jacobian = intrinsics[:2, None] * (velocity[..., :2, :] - points[..., :2, None] * velocity[..., 2:, :])
    jacobian = jacobian.reshape(-1, motion.size)
    weighted = jacobian.T * weights.ravel() / x.size
    return jnp.linalg.solve(weighted @ jacobian + _DAMPING * jnp.eye(motion.size), weighted @ flow.ravel())


def _correlate(source: Features, target: Features) -> Float[Array, "b rows columns offsets"]:
    """Each source cell's dot product with the target's cells around it, in the order of `_OFFSETS`."""
    batch, rows, columns, _ = source.shape
    span, padded_columns = 2 * _RADIUS + 1, columns + 2 * _RADIUS
    target = jnp.pad(target, ((0, 0), (_RADIUS, _RADIUS), (_RADIUS, _RADIUS), (0, 0)))
    bands = []
    for down in range(span):
        # A whole row against a whole row is one fast product, of which only a band is wanted. Adding one
        # to the row length shifts each row of the product by its number, and so stands the band upright.
        products = jnp.einsum("brcf,brdf->brcd", source, target[:, down : down + rows])
        flat = jnp.pad(products.reshape(batch, rows, -1), ((0, 0), (0, 0), (0, columns)))
        bands.append(flat.reshape(batch, rows, columns, padded_columns + 1)[..., :span])
    return jnp.concatenate(bands, axis=-1)
