"""Errors of an estimate against a reference, as functions of two arrays of poses that are paired by row."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jvo.geometry.host import invert, rotation_angle
from jvo.trajectory.poses import path_distances
from jvo.trajectory.spans import kitti_spans, spans_from_every_row, spans_of_frames

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

    from jvo.trajectory.spans import Spans

KITTI_LENGTHS = (100.0, 200.0, 300.0, 400.0, 500.0, 600.0, 700.0, 800.0)
PATH_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)


class Errors(NamedTuple):
    translation: Float[np.ndarray, " n"]  # Metres.
    rotation_deg: Float[np.ndarray, " n"]


@dataclasses.dataclass(frozen=True)
class Statistics:
    rmse: float
    mean: float
    median: float
    std: float  # Divided by the count.
    min: float
    max: float
    sse: float
    count: int


@dataclasses.dataclass(frozen=True)
class Drift:
    translation_percent: float
    rotation_deg_per_100m: float
    segments: int


@dataclasses.dataclass(frozen=True)
class KittiDrift(Drift):
    """Means over all segments, and over those of each length in metres that the path has."""

    by_length: dict[int, Drift]


@dataclasses.dataclass(frozen=True)
class RelativeErrors:
    """Errors over all stretches of one length. Yaw is about the y axis of the estimate's world."""

    length_m: float
    translation: Statistics
    translation_percent: Statistics
    rotation_deg: Statistics
    rotation_deg_per_m: Statistics
    yaw_deg: Statistics
    gravity_deg: Statistics


def summarise(errors: Float[np.ndarray, " n"]) -> Statistics:
    """The statistics of one or more errors."""
    sse = float(np.square(errors).sum())
    figures = errors.mean(), np.median(errors), errors.std(), errors.min(), errors.max()
    mean, median, std, least, most = map(float, figures)
    return Statistics((sse / len(errors)) ** 0.5, mean, median, std, least, most, sse, len(errors))


def absolute_errors(
    T_reference: Float[np.ndarray, "n 4 4"], T_estimate: Float[np.ndarray, "n 4 4"]
) -> Errors:
    """The error of each pose, once aligned. The ATE is the RMSE of `translation`."""
    T_reference, T_estimate = _paired(T_reference, T_estimate)
    distance = np.linalg.norm(T_estimate[:, :3, 3] - T_reference[:, :3, 3], axis=1)
    return Errors(distance, np.degrees(rotation_angle(_turns(T_reference, T_estimate))))


def relative_pose_errors(
    T_reference: Float[np.ndarray, "n 4 4"],
    T_estimate: Float[np.ndarray, "n 4 4"],
    spans: Spans | None = None,
) -> Errors:
    """The error of the motion over each span (start rows, end rows); by default, over each step."""
    T_reference, T_estimate = _paired(T_reference, T_estimate)
    starts, ends = spans_of_frames(len(T_reference), 1, overlapping=False) if spans is None else spans
    true, estimated = (invert(T[starts]) @ T[ends] for T in (T_reference, T_estimate))
    E = invert(true) @ estimated
    return Errors(np.linalg.norm(E[:, :3, 3], axis=1), np.degrees(rotation_angle(E[:, :3, :3])))


def kitti_drift(
    T_reference: Float[np.ndarray, "n 4 4"],
    T_estimate: Float[np.ndarray, "n 4 4"],
    valid: Bool[np.ndarray, " n"] | None = None,
) -> KittiDrift | None:
    """The KITTI devkit's score, or None if there is no segment. Segments join `valid` estimates."""
    T_reference, T_estimate = _paired(T_reference, T_estimate)
    distances = path_distances(T_reference[:, :3, 3])
    by_length = {}
    for length in KITTI_LENGTHS:
        starts, ends = kitti_spans(distances, length)
        if valid is not None:
            kept = valid[starts] & valid[ends]
            starts, ends = starts[kept], ends[kept]
        if len(starts):
            # General inverses and the arc cosine, as in the devkit: on KITTI's rounded rotations it shows.
            true, estimated = (np.linalg.inv(T[starts]) @ T[ends] for T in (T_reference, T_estimate))
            E = np.linalg.inv(estimated) @ true
            angle = np.arccos(np.clip((np.trace(E[:, :3, :3], axis1=1, axis2=2) - 1) / 2, -1, 1))
            errors = np.linalg.norm(E[:, :3, 3], axis=1), np.degrees(angle)
            translation, rotation = (float(100 * error.mean() / length) for error in errors)
            by_length[int(length)] = Drift(translation, rotation, len(starts))
    if not by_length:
        return None
    translations, rotations, counts = np.array([dataclasses.astuple(drift) for drift in by_length.values()]).T
    total = int(counts.sum())
    return KittiDrift(
        float(translations @ counts / total), float(rotations @ counts / total), total, by_length
    )


def relative_errors(
    T_reference: Float[np.ndarray, "n 4 4"], T_estimate: Float[np.ndarray, "n 4 4"], scale: float = 1.0
) -> list[RelativeErrors]:
    """Errors over 10 to 50 % of the path (Zhang and Scaramuzza, 2018), with the estimate's steps scaled."""
    T_reference, T_estimate = _paired(T_reference, T_estimate)
    true, estimated = T_reference[:, :3, 3], scale * T_estimate[:, :3, 3]
    distances = path_distances(true)
    lengths = np.array(PATH_SHARES) * distances[-1]
    lengths = np.floor(lengths) if lengths[0] >= 1 else lengths  # Whole metres would be 0 on a short path.
    D = _turns(T_reference, T_estimate)
    results = []
    for length in lengths[lengths > 0].tolist():
        starts, ends = spans_from_every_row(distances, length, tolerance=0.2)
        if len(starts) == 0:
            continue
        # With D = R_true R_estimate^T, the error inv(true motion) (estimated motion) has the rotation
        # D_end^T D_start in the estimate's world, and a translation as long as this difference.
        D_start = D[starts]
        miss = (
            np.einsum("nij,nj->ni", D_start, estimated[ends] - estimated[starts]) - true[ends] + true[starts]
        )
        R = np.swapaxes(D[ends], 1, 2) @ D_start
        yaw = np.arctan2(R[:, 0, 2], R[:, 2, 2])  # Intrinsic Y-X-Z angles.
        pitch = np.arctan2(-R[:, 1, 2], np.hypot(R[:, 0, 2], R[:, 2, 2]))
        roll = np.arctan2(R[:, 1, 0], R[:, 1, 1])
        translation = summarise(np.linalg.norm(miss, axis=1))
        rotation, *parts = (
            summarise(np.degrees(a)) for a in (rotation_angle(R), abs(yaw), np.hypot(pitch, roll))
        )
        per_length = _times(translation, 100 / length), rotation, _times(rotation, 1 / length)
        results.append(RelativeErrors(length, translation, *per_length, *parts))
    return results


def _paired(T_reference: np.ndarray, T_estimate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    T_reference, T_estimate = np.asarray(T_reference, np.float64), np.asarray(T_estimate, np.float64)
    if T_reference.shape != T_estimate.shape or T_reference.shape[1:] != (4, 4):
        raise ValueError(
            f"expected two arrays of shape (n, 4, 4), not {T_reference.shape} and {T_estimate.shape}"
        )
    return T_reference, T_estimate


def _turns(T_reference: np.ndarray, T_estimate: np.ndarray) -> Float[np.ndarray, "n 3 3"]:
    return T_reference[:, :3, :3] @ np.swapaxes(T_estimate[:, :3, :3], 1, 2)


def _times(statistics: Statistics, factor: float) -> Statistics:
    rmse, mean, median, std, least, most = (factor * value for value in dataclasses.astuple(statistics)[:6])
    return Statistics(rmse, mean, median, std, least, most, factor**2 * statistics.sse, statistics.count)
