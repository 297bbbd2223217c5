"""An RGB-D camera with the noise of the Habitat Challenge 2021."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Key, UInt8

from jvo.geometry.camera import Camera
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.room import Room

_Colour = Float[Array, "height width channels"]
_Depth = Float[Array, "height width"]


@functools.partial(jax.jit, static_argnames=("camera", "noisy"))
def sense(
    room: Room, T_world_camera: Float[ArrayLike, "4 4"], seed: ArrayLike, camera: Camera, noisy: bool = True
) -> tuple[UInt8[Array, "height width 3"], _Depth]:
    colour, depth = render(room, T_world_camera, camera.rays())
    if noisy:
        colour_key, depth_key = jax.random.split(jax.random.key(seed))
        colour, depth = noisy_colour(colour_key, colour), noisy_depth(depth_key, depth)
    return jnp.rint(255 * colour).astype(jnp.uint8), depth


def noisy_colour(key: Key[Array, ""], colour: _Colour, deviation: float = 0.1) -> _Colour:
    return jnp.clip(colour + deviation * jax.random.normal(key, colour.shape), 0, 1)


def noisy_depth(key: Key[Array, ""], depth: _Depth, multiplier: float = 1.0) -> _Depth:
    """The Redwood model, on metres, without its table of one sensor's distortion."""
    noise = multiplier * jax.random.normal(key, (3, *depth.shape))
    last = jnp.array(depth.shape)[:, None, None] - 1
    rows, columns = jnp.clip(jnp.rint(jnp.indices(depth.shape) + 0.25 * noise[:2]), 0, last).astype(int) & ~1
    depth = depth[rows, columns]
    disparity = jnp.rint(8 * (35.13 / jnp.maximum(depth, 1e-3) + 0.027778 * noise[2])) / 8
    return jnp.where((depth > 0) & (depth < 10) & (disparity > 0), 35.13 / disparity, 0.0)
