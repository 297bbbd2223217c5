"""Trajectories: files, association, alignment and metrics, in float64 NumPy with no JAX."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.trajectory.alignment import Similarity, fit_alignment
    from jvo.trajectory.association import associate
    from jvo.trajectory.evaluation import Evaluation, evaluate
    from jvo.trajectory.files.formats import read_trajectory, write_trajectory
    from jvo.trajectory.interpolation import interpolate
    from jvo.trajectory.metrics import absolute_errors, kitti_drift, relative_errors, relative_pose_errors
    from jvo.trajectory.poses import Trajectory

__all__ = [
    "Evaluation",
    "Similarity",
    "Trajectory",
    "absolute_errors",
    "associate",
    "evaluate",
    "fit_alignment",
    "interpolate",
    "kitti_drift",
    "read_trajectory",
    "relative_errors",
    "relative_pose_errors",
    "write_trajectory",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "alignment": ["Similarity", "fit_alignment"],
        "association": ["associate"],
        "evaluation": ["Evaluation", "evaluate"],
        "files.formats": ["read_trajectory", "write_trajectory"],
        "interpolation": ["interpolate"],
        "metrics": ["absolute_errors", "kitti_drift", "relative_errors", "relative_pose_errors"],
        "poses": ["Trajectory"],
    },
)
