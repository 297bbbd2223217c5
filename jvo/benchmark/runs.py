"""Scoring one run for a table. Whatever goes wrong with it is recorded, and never raised."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jvo.errors import UserError
from jvo.trajectory import Evaluation, Trajectory, evaluate
from jvo.trajectory.association import TOLERANCE_SECONDS
from jvo.trajectory.evaluation import WHOLE_COVERAGE

_PLOTTED_POSES = 1000


class Metric(NamedTuple):
    title: str
    of: Callable[[Evaluation], float | None]


METRICS = {
    "ate": Metric("ATE (m)", lambda result: result.ate.rmse),
    "rotation": Metric("rotation ATE (deg)", lambda result: getattr(result.ate_rotation_deg, "rmse", None)),
    "drift": Metric("drift (%)", lambda result: getattr(result.kitti, "translation_percent", None)),
    "rotation-drift": Metric(
        "drift (deg/100 m)", lambda result: getattr(result.kitti, "rotation_deg_per_100m", None)
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """How every run in a table is scored."""

    metric: str
    align: str
    by: str = "auto"
    tolerance: float = TOLERANCE_SECONDS


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    path: Path
    _: dataclasses.KW_ONLY
    value: float | None = None  # None if it failed.
    cause: str | None = None  # Of that failure.
    coverage: float = 0.0
    finished: bool = True
    scores: dict[str, Any] | None = None  # The fields of `jvo eval --json`.
    aligned: Trajectory | None = None  # Thinned for plotting.

    @property
    def status(self) -> str:
        if self.value is None:
            return "failed"
        return "whole" if self.finished and self.coverage >= WHOLE_COVERAGE else "partial"

    @property
    def remarks(self) -> list[str]:
        """Why it failed, or what casts doubt on its score."""
        if self.scores is None or self.cause:
            return [self.cause or ""]
        lost = self.scores["run"] and self.scores["run"]["lost_frames"]
        return [
            *["it was stopped before its end"] * (not self.finished),
            *[f"it covers {100 * self.coverage:.1f} % of the sequence"] * (self.coverage < WHOLE_COVERAGE),
            *[f"{lost} frames are lost, and their guessed poses are scored"] * bool(lost),
            *(
                warning
                + ". If this method gives the body's poses, name it with --body" * ("--extrinsic" in warning)
                for warning in self.scores["warnings"]
            ),
        ]


def score_run(path: Path, estimate: Trajectory, reference: Trajectory, protocol: Protocol) -> Run:
    # A table mixes formats, so a choice of pairing applies only to the runs that it suits.
    timed = reference.stamps is not None and estimate.stamps is not None
    by = protocol.by
    if by == "index" and timed and reference.source_length != estimate.source_length:
        by = "auto"
    tolerance = protocol.tolerance if timed and by != "index" else TOLERANCE_SECONDS
    try:
        result = evaluate(reference, estimate, protocol.align, by=by, tolerance=tolerance)
    except UserError as error:
        return Run(path, cause=f"jvo eval refuses it: {error}")
    metric = METRICS[protocol.metric]
    if (value := metric.of(result)) is None:
        cause = "there are positions only" if result.ate_rotation_deg is None else "its path is under 100 m"
        return Run(path, cause=f"it has no {metric.title}, because {cause}.", scores=result.to_json())
    T_aligned = result.details.transform.apply(thinned(estimate).T_world_camera)
    return Run(
        path,
        value=value,
        coverage=result.coverage,
        finished=estimate.run is None or estimate.run.finished,
        scores=result.to_json(),
        aligned=Trajectory(T_aligned),
    )


def thinned(trajectory: Trajectory) -> Trajectory:
    return trajectory.take(np.arange(0, len(trajectory), 1 + len(trajectory) // _PLOTTED_POSES))
