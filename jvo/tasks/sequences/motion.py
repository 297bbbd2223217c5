"""Labels: six numbers for each step, (a_y, a_x, a_z, tx, ty, tz), with R = Ry(a_y) Rx(a_x) Rz(a_z).

A "frame_to_frame" label is in the axes of the step's earlier frame. A "first_frame" label is in the axes of
its segment's first frame, as in the original. Every function takes NumPy or JAX arrays, and keeps their type.
"""

from typing import Any, Literal, NamedTuple

from jaxtyping import Float

from jvo.geometry.euler import angles_from_rotation, rotation_from_angles

Convention = Literal["frame_to_frame", "first_frame"]
Labels = Float[Any, "*batch steps 6"]


class Path(NamedTuple):
    """Poses in the first frame, which is among them."""

    R: Float[Any, "*batch frames 3 3"]
    t: Float[Any, "*batch frames 3"]


def path_of(T_world_camera: Float[Any, "frames 4 4"]) -> Path:
    R_first_world, t = T_world_camera[0, :3, :3].mT, T_world_camera[:, :3, 3]
    return Path(R_first_world @ T_world_camera[:, :3, :3], (t - t[0]) @ R_first_world.mT)


def to_labels(path: Path, convention: Convention, span: int = 1) -> Labels:
    """The motion over every run of `span` steps."""
    R_start, R_end = path.R[..., :-span, :, :], path.R[..., span:, :, :]
    t = path.t[..., span:, :] - path.t[..., :-span, :]
    if convention == "first_frame":
        R = R_end @ R_start.mT
    else:
        R, t = R_start.mT @ R_end, (R_start.mT @ t[..., None])[..., 0]
    return t.__array_namespace__().concat([angles_from_rotation(R), t], axis=-1)


def to_path(labels: Labels, convention: Convention) -> Path:
    """The inverse of `to_labels`."""
    xp = labels.__array_namespace__()
    labels = xp.concat([xp.zeros_like(labels[..., :1, :]), labels], axis=-2)
    R, t, reach = rotation_from_angles(labels[..., :3]), labels[..., 3:], 1
    while reach < labels.shape[-2]:  # Running products, by doubling.
        earlier, later = R[..., :-reach, :, :], R[..., reach:, :, :]
        joined = later @ earlier if convention == "first_frame" else earlier @ later
        R, reach = xp.concat([R[..., :reach, :, :], joined], axis=-3), 2 * reach
    if convention == "frame_to_frame":
        t = (xp.roll(R, 1, axis=-3) @ t[..., None])[..., 0]  # What rolls round meets the zero step.
    return Path(R, xp.cumsum(t, axis=-2))


def mirrored(labels: Labels) -> Labels:
    """The labels of the same frames flipped left to right, in either convention."""
    return labels * labels.__array_namespace__().asarray([-1, 1, -1, -1, 1, 1], labels.dtype)
