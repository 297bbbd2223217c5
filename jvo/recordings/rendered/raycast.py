"""Renders a room by casting one ray for each pixel. Surfaces look the same from every direction."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import ArrayLike, Float, Int, UInt32

from jvo.recordings.rendered.room import Room

_Plane = Float[Array, "height width"]
_Vectors = tuple[_Plane, _Plane, _Plane]  # One plane for each axis: a last axis of 3 vectorises badly.
_LAYERS = 4
_LAYER_RATIO = 2.7  # Not a whole number, so that the layers' edges never line up.


@jax.jit
def render(
    room: Room, T_world_camera: Float[ArrayLike, "4 4"], rays: Float[ArrayLike, "height width 3"]
) -> tuple[Float[Array, "height width 3"], Float[Array, "height width"]]:
    """RGB in [0, 1] and depth along z in metres, for the rays of `Camera.rays()`. No ray gives zeros."""
    T_world_camera, rays = jnp.asarray(T_world_camera), jnp.asarray(rays)
    has_ray = jnp.isfinite(rays[..., 0])
    rays = jnp.where(has_ray[..., None], rays, 1.0)
    origin = T_world_camera[:3, 3]
    x, y, z = (a * rays[..., 0] + b * rays[..., 1] + c * rays[..., 2] for a, b, c in T_world_camera[:3, :3])

    def nearer(found: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], None]:
        enter, leave = _intersect(*_in_box(room, index, origin, (x, y, z)), room.half_sizes[index])
        depth = jnp.where(index == 0, leave, jnp.where((enter <= leave) & (enter > 0), enter, jnp.inf))
        return (jnp.minimum(depth, found[0]), jnp.where(depth < found[0], index, found[1])), None

    nothing = jnp.full_like(x, jnp.inf), jnp.zeros_like(x, jnp.int32)
    (depth, box), _ = jax.lax.scan(nearer, nothing, jnp.arange(len(room.yaws), dtype=jnp.int32))
    colour = _shade(room, box, depth, *_in_box(room, box, origin, (x, y, z)), _pixel_size(rays))
    seen = has_ray & (depth > 0)
    return jnp.where(seen[..., None], colour, 0.0), jnp.where(seen, depth, 0.0)


def _in_box(room: Room, box: Int[Array, "..."], origin: Array, ray: _Vectors) -> tuple[_Vectors, _Vectors]:
    """The rays' origin and direction in the frame of `box`."""
    cos, sin = jnp.cos(room.yaws)[box], jnp.sin(room.yaws)[box]

    def turn(x: Array, y: Array, z: Array) -> _Vectors:
        return cos * x - sin * z, y, sin * x + cos * z

    return turn(*((origin[k] - room.centres[:, k])[box] for k in range(3))), turn(*ray)


def _intersect(origin: _Vectors, ray: _Vectors, half_size: ArrayLike) -> tuple[_Plane, _Plane]:
    """The depths at which each ray enters and leaves a centred box. It misses if they are out of order."""
    enter, leave = jnp.array(-jnp.inf), jnp.array(jnp.inf)
    for start, direction, half in zip(origin, ray, jnp.asarray(half_size), strict=True):
        rate = 1 / jnp.where(jnp.abs(direction) < 1e-9, 1e-9, direction)
        middle, reach = -start * rate, half * jnp.abs(rate)
        enter, leave = jnp.maximum(enter, middle - reach), jnp.minimum(leave, middle + reach)
    return enter, leave


def _pixel_size(rays: Float[Array, "height width 3"]) -> Float[Array, ""]:
    """The width of the central pixel at a depth of one metre."""
    row, column = rays.shape[0] // 2, rays.shape[1] // 2
    return jnp.linalg.norm(rays[row, column] - rays[row, column - 1])


def _shade(
    room: Room, box: Array, depth: _Plane, origin: _Vectors, ray: _Vectors, pixel_size: Array
) -> Float[Array, "height width 3"]:
    x, y, z = (start + depth * direction for start, direction in zip(origin, ray, strict=True))
    gap_x, gap_y, gap_z = (jnp.abs(jnp.abs(p) - room.half_sizes[:, k][box]) for k, p in enumerate((x, y, z)))
    on_x, on_y = (gap_x < gap_y) & (gap_x < gap_z), (gap_y <= gap_x) & (gap_y < gap_z)

    def by_face(if_x: ArrayLike, if_y: ArrayLike, if_z: ArrayLike) -> _Plane:
        return jnp.where(on_x, if_x, jnp.where(on_y, if_y, if_z))

    face = 2 * by_face(0, 1, 2) + (by_face(x, y, z) > 0)
    seed = jnp.asarray(room.texture_seeds)[box] + face.astype(jnp.uint32) * 7919
    patch_size = room.patch_sizes[box]
    # A slanted surface stretches a pixel along one axis only; the root splits the difference.
    footprint = depth * pixel_size * jax.lax.rsqrt(jnp.clip(jnp.abs(by_face(*ray)), 0.02, 1.0))
    u, v = by_face(z, x, x), by_face(y, z, y)
    texture = _texture(u / patch_size, v / patch_size, footprint / patch_size, seed)
    paint = [room.colours[:, k][box] for k in range(3)]
    # Each axis takes the box's colour with its channels rotated, so that edges show even with no texture.
    channels = [by_face(*(paint * 2)[k : k + 3]) + room.contrast * texture[k] for k in range(3)]
    return jnp.clip(jnp.stack(channels, axis=-1), 0.0, 1.0)


def _texture(u: _Plane, v: _Plane, footprint: _Plane, seed: UInt32[Array, "height width"]) -> list[_Plane]:
    """Layers of random square patches, each averaged over the pixel's footprint so that it cannot alias."""
    channels = [jnp.zeros_like(u)] * 3
    for layer in range(_LAYERS):
        frequency = _LAYER_RATIO**layer
        cos, sin = frequency * math.cos(0.6 * layer), frequency * math.sin(0.6 * layer)
        a, b, blur = cos * u - sin * v, sin * u + cos * v, 1.3 * footprint * frequency
        share_a, share_b = (jnp.clip((p % 1 - 0.5) / jnp.minimum(blur, 1) + 0.5, 0, 1) for p in (a, b))
        strength = 0.28 * jnp.clip(2 - blur, 0, 1)
        for i, weight_a in enumerate((1 - share_a, share_a)):
            for j, weight_b in enumerate((1 - share_b, share_b)):
                bits = _hash(jnp.floor(a) + i, jnp.floor(b) + j, seed + layer)
                grey, *tints = (((bits >> shift) & 255) / 255 - 0.5 for shift in (0, 8, 16, 24))
                weight = strength * weight_a * weight_b
                channels = [c + weight * (grey + 0.5 * tint) for c, tint in zip(channels, tints, strict=True)]
    return channels


def _hash(a: _Plane, b: _Plane, seed: UInt32[Array, "height width"]) -> UInt32[Array, "height width"]:
    i, j = (p.astype(jnp.int32).astype(jnp.uint32) for p in (a, b))
    bits = (i * jnp.uint32(0x9E3779B1)) ^ (j * jnp.uint32(0x85EBCA77)) ^ (seed * jnp.uint32(0xC2B2AE3D))
    for _ in range(2):
        bits = (bits ^ (bits >> 15)) * jnp.uint32(0x2C1B3C6D)
    return bits ^ (bits >> 15)
