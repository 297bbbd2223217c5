"""Scores on a held-out split, beside those of trivial guesses."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jvo.errors import UserError
from jvo.geometry.host import accumulate
from jvo.recordings.rendered.robot import ACTIONS
from jvo.report.page import Picture
from jvo.report.trajectories import path_picture
from jvo.tasks.pairs.data import PairData, Pairs
from jvo.tasks.pairs.losses import motion_errors
from jvo.tasks.pairs.motion import Motion
from jvo.training.task import Results
from jvo.trajectory import Trajectory, fit_alignment

_Poses = Float[np.ndarray, "n 4 4"]
_PICTURED_PATHS = 2


def mean_motions(motion: Motion, train: Pairs) -> dict[str, Float[np.ndarray, "..."]]:
    """The training split's mean motion, and its mean for each action."""
    labels = np.asarray(jax.jit(type(motion).to_vector)(motion, train.T_source_target), np.float64)
    groups = [labels[train.action == action] for action in range(ACTIONS)]
    by_action = [(group if len(group) else labels).mean(0) for group in groups]
    return {"mean_motion": labels.mean(0).astype(np.float32), "action_mean": np.array(by_action, np.float32)}


def score(
    motion: Motion,
    data: PairData,
    split: str,
    estimates: Float[np.ndarray, "n size"],
    means: dict[str, np.ndarray],
) -> Results:
    pairs = data.pairs[split]
    guesses = {
        "zero_motion": np.zeros_like(estimates),
        "mean_motion": np.zeros_like(estimates) + means["mean_motion"],
    }
    if "action_mean" in means:
        guesses["action_mean"] = np.asarray(means["action_mean"])[pairs.action]
    vectors = {"model": estimates, **guesses}
    errors, poses = jax.device_get(
        _errors_and_poses(motion, np.stack(list(vectors.values())), pairs.T_source_target)
    )
    chains = _chains(pairs)
    scores = {
        name: {
            **{key: values[i].mean(dtype=np.float64) for key, values in errors.items()},
            "ate": _ate(poses[i], pairs, chains),
        }
        for i, name in enumerate(vectors)
    }
    pictures = {}
    for rows in sorted(chains, key=len, reverse=True)[:_PICTURED_PATHS]:
        name = Path(data.clips[split][pairs.clip[rows[0]]].name).name
        shown = {
            name: T[rows] for name, T in zip(vectors, poses, strict=True) if name in ("model", "action_mean")
        }
        pictures[f"The path through {name}, in metres, with no alignment"] = _picture(
            shown, pairs.T_source_target[rows]
        )
    return Results(scores.pop("model"), scores, pictures)


@jax.jit
def _errors_and_poses(motion: Motion, vectors: Array, T_true: Array) -> tuple[dict[str, Array], Array]:
    return motion_errors(motion, vectors, motion.to_vector(T_true)), motion.to_pose(vectors)


def _chains(pairs: Pairs) -> list[Int[np.ndarray, " steps"]]:
    """The rows of each unbroken path, in steps of the smallest gap."""
    gaps = pairs.target - pairs.source
    rows = np.flatnonzero((gaps == gaps.min()) & (pairs.source % gaps.min() == 0))
    breaks = (pairs.clip[rows[1:]] != pairs.clip[rows[:-1]]) | (
        pairs.source[rows[1:]] != pairs.target[rows[:-1]]
    )
    return [chain for chain in np.split(rows, np.flatnonzero(breaks) + 1) if len(chain)]


def _ate(T_source_target: _Poses, pairs: Pairs, chains: list[np.ndarray]) -> float:
    """The RMS position error over all paths, each aligned by a similarity of its own."""
    if not chains or not np.isfinite(T_source_target).all():
        return float("nan")
    errors = []
    for rows in chains:
        truth, estimate = accumulate(pairs.T_source_target[rows]), accumulate(T_source_target[rows])
        try:
            positions = fit_alignment(truth, estimate, "sim3").apply(estimate)[:, :3, 3]
        except UserError:  # A path that stands still fits best at the truth's centre.
            positions = truth[:, :3, 3].mean(0)
        errors.append(np.square(positions - truth[:, :3, 3]).sum(-1))
    return float(np.sqrt(np.concatenate(errors).mean()))


def _picture(motions: dict[str, _Poses], true_motions: _Poses) -> Picture:
    return path_picture(
        {name: Trajectory(accumulate(T)) for name, T in motions.items()}, Trajectory(accumulate(true_motions))
    )
