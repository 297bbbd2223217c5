"""Scores every frame of a held-out split, through sliding windows, beside two trivial guesses."""

import functools
import time
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jvo.geometry.host import accumulate, invert, make_pose
from jvo.labels.refining import refined_path
from jvo.labels.units import METRES, UNSCALED, path_scale
from jvo.tasks.sequences import exports
from jvo.tasks.sequences.clips import depth_recording
from jvo.tasks.sequences.config import SequencesConfig
from jvo.tasks.sequences.data import SequenceData
from jvo.tasks.sequences.metrics import Scored, headline, score
from jvo.tasks.sequences.motion import path_of, rotation_from_angles, to_labels
from jvo.tasks.sequences.sliding import compile_window, follow
from jvo.training.predictor import Predictor
from jvo.training.task import Results
from jvo.trajectory import Trajectory
from jvo.trajectory.poses import path_distances


class _Followed(NamedTuple):
    scored: Scored
    window_rmse: Float[np.ndarray, "windows 2"]  # Of the angles and of the translations.
    seconds: float


def evaluate(config: SequencesConfig, data: SequenceData, predictor: Predictor, split: str) -> Results:
    clips = data.clips[split]
    compile_window(predictor, config, corrupted=config.augment.held_out)
    followed = {clip.name: _follow(config, data, predictor, split, i) for i, clip in enumerate(clips)}
    paths = {name: result.scored for name, result in followed.items()}
    rotation, translation = np.concatenate([result.window_rmse for result in followed.values()]).mean(0)
    metrics = headline(list(paths.values()))
    metrics |= {"window_rotation_rmse": rotation, "window_translation_rmse": translation}

    guesses = {"zero_motion": np.zeros(6)}
    stored = np.asarray(predictor.model_state["motion"]["baseline"], np.float64)
    if stored.any() and not predictor.config.train.init_from:
        guesses["mean_motion"] = stored
    elif len(data.training_motions):  # The weights are imported, or began in a run on other data.
        guesses["mean_motion"] = data.training_motions.mean(0)
    baselines = {
        name: headline(
            [
                _score(path.truth, _steady(motion, len(path.truth)), clip.unit)[0]
                for clip, path in zip(clips, paths.values(), strict=True)
            ]
        )
        for name, motion in guesses.items()
    }
    speed = sum(len(path.truth) for path in paths.values()) / sum(r.seconds for r in followed.values())
    files = functools.partial(exports.files, f"Step {predictor.step} on '{split}'", paths, baselines, speed)
    return Results(metrics, baselines, exports.pictures(paths), files)


def _follow(
    config: SequencesConfig, data: SequenceData, predictor: Predictor, split: str, number: int
) -> _Followed:
    clip, start = data.clips[split][number], time.perf_counter()
    truth = clip.truth
    if config.window.max_path:  # Up to the first pose that reaches it.
        truth = truth.take(
            slice(np.searchsorted(path_distances(truth.positions), config.window.max_path) + 1)
        )
    T_true = invert(truth.T_world_camera[0]) @ truth.T_world_camera
    frames = ((index, data.image(split, number, index)) for index in range(len(truth)))
    seed = number if config.augment.held_out else None
    poses, windows, stop = [], [], 0
    for piece in follow(predictor, config, frames, clip.source, corruption_seed=seed):
        poses.append(piece.poses.T_world_camera)
        stop += len(piece.poses)
        labels = to_labels(path_of(T_true[stop - len(piece.labels) - 1 : stop]), config.labels)
        windows.append((piece.labels.reshape(-1, 2, 3), labels.reshape(-1, 2, 3)))
    estimate = Trajectory(np.concatenate(poses), truth.stamps)
    if config.refine:
        recording = depth_recording(clip, metric=UNSCALED not in predictor.model_state)
        (estimate,) = refined_path(recording, [estimate])
    seconds = time.perf_counter() - start
    scored, scale = _score(Trajectory(T_true, truth.stamps), estimate, clip.unit)
    squares = [np.square([[1], [scale]] * found - labels).mean((0, 2)) for found, labels in windows]
    return _Followed(scored, np.sqrt(np.array(squares) + 1e-7), seconds)


def _score(truth: Trajectory, estimate: Trajectory, unit: int) -> tuple[Scored, float]:
    """Against monocular labels, the estimate is first given their length. That factor is returned too."""
    if unit == METRES:
        return score(truth, estimate), 1.0
    scale = path_scale(np.diff(truth.positions, axis=0), np.diff(estimate.positions, axis=0))
    T = make_pose(estimate.T_world_camera[:, :3, :3], scale * estimate.positions)
    # KITTI's drift is over so many metres.
    return score(truth, Trajectory(T, estimate.stamps))._replace(drift=None), scale


def _steady(motion: Float[np.ndarray, " 6"], frames: int) -> Trajectory:
    T_previous_next = make_pose(rotation_from_angles(motion[:3]), motion[3:])
    return Trajectory(accumulate(np.broadcast_to(T_previous_next, (frames - 1, 4, 4))))
