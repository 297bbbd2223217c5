"""What the mapper remembers of the odometry: its path, and how that hangs on the map's keyframes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jvo.geometry import similarity
from jvo.geometry.host import blend_poses, invert, rotation_angle
from jvo.geometry.similarity import Similarities
from jvo.mapping import pose_graph
from jvo.mapping.loop_closure import Link
from jvo.mapping.map import Factors, Frames, Growing, Kind, empty_map, runs_of, take
from jvo.tracking.records import Estimate, Keyframe

_USUAL = 0.3**2  # The share of its variance that a step usually has. The config's drift allows for the worst.
_DETOUR = 0.5  # In radians of view: how much longer than the straight way a path is before it is a return.


class Placements(NamedTuple):
    """Each of the odometry's keyframes hangs on one of the map's: itself, unless it was redundant."""

    frames: Int[np.ndarray, " n"]
    map_numbers: Int[np.ndarray, " n"]
    keyframes: Int[np.ndarray, " n"]
    S_keyframe_odometry: Float[np.ndarray, "n 4 4"]
    T_odometry_camera: Float[np.ndarray, "n 4 4"]
    motion_covariances: Float[np.ndarray, "n 7 7"]  # From the one before.
    link_covariances: Float[np.ndarray, "n 7 7"]  # Zero unless it was redundant.


class Mileage(NamedTuple):
    """Where the odometry was at a keyframe, and how far it had come."""

    map_numbers: Int[np.ndarray, "*keyframes"]  # -1 for an earlier visit's.
    positions: Float[np.ndarray, "*keyframes 3"]
    rotations: Float[np.ndarray, "*keyframes 9"]
    lengths: Float[np.ndarray, "*keyframes"]
    angles: Float[np.ndarray, "*keyframes"]

    def advanced(self, keyframe: Keyframe) -> "Mileage":
        R, position = keyframe.T_world_camera[:3, :3], keyframe.T_world_camera[:3, 3]
        length = np.linalg.norm(position - self.positions)
        angle = rotation_angle(self.rotations.reshape(3, 3).T @ R)
        return Mileage(
            np.array(keyframe.map_number), position, R.ravel(), self.lengths + length, self.angles + angle
        )

    def has_left(self, then: "Mileage", typical_depth: float) -> Bool[np.ndarray, " keyframes"]:
        """Which earlier keyframes it would be a loop to see: all but those from which the way was direct."""
        length = self.lengths - then.lengths - np.linalg.norm(then.positions - self.positions, axis=1)
        cosines = np.clip((then.rotations @ self.rotations - 1) / 2, -1, 1)
        angle = self.angles - then.angles - np.arccos(cosines)
        return (then.map_numbers != self.map_numbers) | (length / typical_depth + angle > _DETOUR)


def no_mileage(count: int) -> Mileage:
    return Mileage(np.full(count, -1), np.zeros((count, 3)), np.zeros((count, 9)), *np.zeros((2, count)))


class OdometryPath:
    """`add` and `place` touch separate tables, so each may have a thread of its own."""

    def __init__(self) -> None:
        self._frames = Growing(empty_map().frames)  # With the odometry's own references and poses.
        self._placements = Growing(
            Placements._make([*np.zeros((3, 0), int), *np.zeros((2, 0, 4, 4)), *np.zeros((2, 0, 7, 7))])
        )

    def add(self, estimate: Estimate) -> None:
        stamp = estimate.frame if estimate.stamp is None else estimate.stamp
        self._frames.append(stamp, estimate.reference, estimate.T_world_camera)

    def place(self, keyframe: Keyframe, link: Link, step_covariance: Float[np.ndarray, "7 7"]) -> None:
        """Hangs it on the link's keyframe. One that has entered the map has an exact link to itself."""
        T = keyframe.T_world_camera
        covariance = np.pad(keyframe.covariance, (0, 1)) + _USUAL * step_covariance
        where = link.candidate, link.S_candidate_query @ invert(T)
        self._placements.append(keyframe.frame, keyframe.map_number, *where, T, covariance, link.covariance)

    def latest(self) -> Placements | None:
        return take(self._placements.table, -1) if len(self._placements) else None

    def row_of(self, frame: int) -> int:
        """The map's keyframe on which the odometry's keyframe of that frame hangs."""
        return self._placements.table.keyframes[np.searchsorted(self._placements.table.frames, frame)]

    def hung_on(self, S_map_keyframe: Similarities) -> Frames:
        """Each frame takes the correction of the keyframe that it was located against.

        The frames that led to a new keyframe pass over to that one's, so that the path has no steps.
        """
        placed, (stamps, references, T_odometry_camera) = self._placements.table, self._frames.table
        frames, corrections = np.arange(len(stamps)), _corrections(placed, S_map_keyframe)
        own = np.searchsorted(placed.frames, references)
        stops, following, shares = runs_of(own)
        leads_on = (placed.frames[following] == stops) & (
            placed.map_numbers[following] == placed.map_numbers[own]
        )
        start, end = (similarity.rigid(corrections[rows] @ T_odometry_camera) for rows in (own, following))
        S_map_camera = blend_poses(start, end, leads_on * shares)
        S_map_camera[:, :3, :3] *= similarity.scale(corrections)[own, None, None]
        keyframes = placed.keyframes[np.maximum(np.searchsorted(placed.frames, frames, "right") - 1, 0)]
        return Frames(stamps.copy(), keyframes, similarity.invert(S_map_keyframe)[keyframes] @ S_map_camera)


def _corrections(placed: Placements, S_map_keyframe: Similarities) -> Similarities:
    """`S_map_odometry` at each placement.

    One link is noisier than a step of the odometry, so a pose graph smooths the redundant keyframes. Its last
    node is the map's frame.
    """
    corrections, T = S_map_keyframe[placed.keyframes] @ placed.S_keyframe_odometry, placed.T_odometry_camera
    if not (is_redundant := placed.link_covariances.any((1, 2))).any():
        return corrections
    S_map_camera, linked = corrections @ T, np.flatnonzero(is_redundant)
    onward = np.flatnonzero(np.diff(placed.map_numbers) == 0) + 1
    factors = Factors(
        kinds=np.full(len(onward) + len(linked), Kind.ODOMETRY),  # The links agreed, so none is in doubt.
        firsts=np.append(onward - 1, np.full(len(linked), len(T))),
        seconds=np.append(onward, linked),
        S_first_second=np.vstack([invert(T[onward - 1]) @ T[onward], S_map_camera[linked]]),
        information=np.linalg.inv(
            np.vstack([placed.motion_covariances[onward], placed.link_covariances[linked]])
        ),
    )
    nodes, free = np.vstack([S_map_camera, np.eye(4)[None]]), np.append(is_redundant, False)
    return pose_graph.optimise(nodes, factors, free, rigid=False)[0][:-1] @ invert(T)
