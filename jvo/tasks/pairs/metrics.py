"""Scores on a held-out split, beside those of trivial guesses."""

from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Float

from jvo.geometry.host import accumulate
from jvo.labels.units import METRES, UNLABELLED, path_scale
from jvo.report.page import Picture
from jvo.report.trajectories import path_picture
from jvo.tasks.pairs.losses import motion_errors, single_actions
from jvo.tasks.pairs.motion import Motion
from jvo.tasks.pairs.sources.split import Split, chains
from jvo.training.task import Results
from jvo.trajectory import Trajectory
from jvo.trajectory.alignment import fit_similarity

_Poses = Float[np.ndarray, "n 4 4"]
_PICTURED_PATHS = 2
_ROWS_AT_ONCE = 2**16


def mean_motions(motion: Motion, split: Split, with_actions: bool) -> dict[str, Float[np.ndarray, "..."]]:
    """The training split's `mean_motion`, and its `action_mean`, which has a row for each action.

    If any label is in metres, only those count.
    """
    units = split.units
    rows = units == METRES if (units == METRES).any() else units != UNLABELLED
    train = split.pairs if rows.all() else split.pairs.take(rows)
    if not len(train.scene):
        return {}
    parts = np.split(train.T_source_target, range(_ROWS_AT_ONCE, len(train.scene), _ROWS_AT_ONCE))
    labels = np.concatenate([_to_vectors(motion, part) for part in parts], dtype=np.float64)
    means = {"mean_motion": labels.mean(0)}
    if with_actions:  # Where each pair is one action, least squares gives exactly each action's mean.
        means["action_mean"] = np.linalg.lstsq(train.action.astype(np.float64), labels)[0]
    return means


def score(
    motion: Motion,
    split: Split,
    outputs: Mapping[str, np.ndarray],
    means: dict[str, np.ndarray],
    *,
    per_action: bool,
) -> Results:
    """`outputs` are the task's predictions for every pair. Only the pairs with a label are scored."""
    shares = {"refined_share": outputs["refined"].mean()} if "refined" in outputs else {}
    if not (labelled := split.units != UNLABELLED).any():
        return Results(shares)
    pairs, units, estimates = split.pairs.take(labelled), split.units[labelled], outputs["motion"][labelled]
    vectors = {"model": estimates, "zero_motion": np.zeros_like(estimates)}
    if "unrefined" in outputs:
        vectors["unrefined"] = outputs["unrefined"][labelled]
    for name, mean in means.items():
        vectors[name] = np.broadcast_to(
            pairs.action @ mean if name == "action_mean" else mean, estimates.shape
        )
    stacked = np.stack(list(vectors.values()), dtype=np.float32)
    for unit in np.unique(units[units > METRES]):
        for own in stacked:
            own[units == unit, :3] *= path_scale(
                pairs.T_source_target[units == unit, :3, 3], own[units == unit, :3]
            )
    errors, poses = jax.device_get(_errors_and_poses(motion, stacked, pairs.T_source_target))
    groups = {"": np.ones(len(estimates), bool)}
    groups |= single_actions(pairs.action) if per_action else {}
    paths, scores = chains(pairs) if split.has_paths else [], {}
    for i, name in enumerate(vectors):
        scores[name] = {
            key + suffix: values[i, rows].mean(dtype=np.float64)
            for suffix, rows in groups.items()
            for key, values in errors.items()
            if rows.any()
        } | ({"ate": _ate(poses[i], pairs.T_source_target, paths)} if paths else {})
    pictures = {}
    for rows in sorted(paths, key=len, reverse=True)[:_PICTURED_PATHS]:
        shown = {
            name: T[rows] for name, T in zip(vectors, poses, strict=True) if name in ("model", "action_mean")
        }
        place = Path(split.scenes[pairs.scene[rows[0]]].name).name
        unit = "in metres, with no alignment" if units[rows[0]] == METRES else "scaled to the labels' length"
        caption = f"The path through {place}, {unit}"
        pictures[caption] = _picture(shown, pairs.T_source_target[rows])
    return Results(scores.pop("model") | shares, scores, pictures)


@jax.jit
def _to_vectors(motion: Motion, T_source_target: Array) -> Array:
    return motion.to_vector(T_source_target)


@jax.jit
def _errors_and_poses(motion: Motion, vectors: Array, T_true: Array) -> tuple[dict[str, Array], Array]:
    return motion_errors(motion, vectors, motion.to_vector(T_true)), motion.to_pose(vectors)


def _ate(motions: _Poses, true_motions: _Poses, paths: list[np.ndarray]) -> float:
    """The RMS position error over all paths, each aligned by a similarity of its own."""
    if not np.isfinite(motions).all():
        return float("nan")
    errors = []
    for rows in paths:
        truth, estimate = accumulate(true_motions[rows]), accumulate(motions[rows])
        positions = fit_similarity(truth, estimate).apply(estimate)[:, :3, 3]
        errors.append(np.square(positions - truth[:, :3, 3]).sum(-1))
    return float(np.sqrt(np.concatenate(errors).mean()))


def _picture(motions: dict[str, _Poses], true_motions: _Poses) -> Picture:
    paths = {name: Trajectory(accumulate(T)) for name, T in motions.items()}
    return path_picture(paths, Trajectory(accumulate(true_motions)))
