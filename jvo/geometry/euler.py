"""Angles (a_y, a_x, a_z) with R = Ry(a_y) Rx(a_x) Rz(a_z), for NumPy or JAX arrays, whose type is kept."""

from typing import Any

from jaxtyping import Float


def rotation_from_angles(angles: Float[Any, "*batch 3"]) -> Float[Any, "*batch 3 3"]:
    xp = angles.__array_namespace__()
    (cy, cx, cz), (sy, sx, sz) = (xp.moveaxis(f(angles), -1, 0) for f in (xp.cos, xp.sin))
    entries = [
        *(cy * cz + sy * sx * sz, sy * sx * cz - cy * sz, sy * cx),
        *(cx * sz, cx * cz, -sx),
        *(cy * sx * sz - sy * cz, sy * sz + cy * sx * cz, cy * cx),
    ]
    return xp.stack(entries, axis=-1).reshape(*angles.shape, 3)


def angles_from_rotation(R: Float[Any, "*batch 3 3"]) -> Float[Any, "*batch 3"]:
    xp = R.__array_namespace__()
    sines = xp.stack([R[..., 0, 2], -R[..., 1, 2], R[..., 1, 0]], axis=-1)
    cosines = xp.stack([R[..., 2, 2], xp.hypot(R[..., 0, 2], R[..., 2, 2]), R[..., 1, 1]], axis=-1)
    return xp.atan2(sines, cosines)
