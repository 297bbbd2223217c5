"""Pairs from recordings with ground truth, split by recording or by a range of frames."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jvo.errors import UserError
from jvo.recordings import Frame, Recording, open_recording
from jvo.tasks.pairs.config import PairsConfig, RecordingConfig
from jvo.tasks.pairs.sources.split import Pairs, Scene, Shot, Split, join, pairs_along


class _Part(NamedTuple):
    recording: Recording
    frames: range
    split: str


def open_recordings(config: PairsConfig, name: str) -> Split:
    if not config.recordings:
        raise UserError('task.recordings is empty. Name them, as in "task.recordings=[path/a, path/b]".')
    entries = [
        e if isinstance(e, RecordingConfig) else RecordingConfig(path=Path(e)) for e in config.recordings
    ]
    held_out = 0.0 if any(entry.split == "val" for entry in entries) else config.held_out
    parts = [part for entry in entries for part in _parts(entry, held_out, min(config.gaps))]
    _check_apart(parts)
    scenes, pairs, notes = list[Scene](), [], []
    for whole, frames, _ in (part for part in parts if part.split == name):
        recording = fit_to_model(whole.select(frames.start, frames.stop), config, depth=config.depth)
        poses, has_pose = recording.true_poses()
        pairs.append(
            pairs_along(len(scenes), poses, config.gaps, has_pose=has_pose, actions=recording.actions)
        )
        scenes.append(_scene(f"{recording.path} (frames {frames[0]} to {frames[-1]})", recording))
        notes += [f"{recording.path}: {note}" for note in recording.notes]
        if config.motion == "planar" and _tilts(pairs[-1], config):
            notes.append(
                f"{recording.path}: the camera rolls or pitches, which only task.motion=6dof estimates."
            )
        if dropped := int((~has_pose).sum()):
            notes.append(
                f"{scenes[-1].name}: {dropped} frames lie outside the ground truth, and are left out."
            )
    return Split(scenes, join(pairs), True, notes)


def fit_to_model(recording: Recording, config: PairsConfig, *, depth: bool) -> Recording:
    """The one way to decode, for training and for prediction."""
    return recording.decoding(depth=depth, right=False).resized(*config.frame_size)


def inputs_of(recording: Recording) -> frozenset[str]:
    has = {
        "depth": recording.has_depth,
        "intrinsics": recording.camera,
        "action": recording.actions is not None,
    }
    return frozenset(name for name, present in has.items() if present)


def to_shot(frame: Frame) -> Shot:
    return Shot(np.broadcast_to(frame.image, (*frame.image.shape[:2], 3)), frame.depth)


def _tilts(pairs: Pairs, config: PairsConfig) -> bool:
    """Whether the base's vertical typically turns by over a tenth of a degree in a pair."""
    up = config.robot.T_base_camera[1, :3]
    turned = np.linalg.norm(pairs.T_source_target[:, :3, :3] @ up - up, axis=-1)
    return bool(len(turned) and np.median(turned) > np.radians(0.1))


def _scene(name: str, recording: Recording) -> Scene:
    return Scene(name, recording.camera, inputs_of(recording), lambda index: to_shot(recording.frame(index)))


def _parts(entry: RecordingConfig, held_out: float, gap: int) -> list[_Part]:
    recording = open_recording(
        entry.path, calib=entry.calib, fov_deg=entry.fov_deg, depth_scale=entry.depth_scale
    )
    if recording.truth is None:
        raise UserError(f"{entry.path}: has no ground truth to learn from. Put a groundtruth.txt in it.")
    posed = np.flatnonzero(recording.select(entry.start, entry.stop).true_poses()[1]) + (entry.start or 0)
    if len(posed) <= gap:
        raise UserError(
            f"{entry.path}: its truth covers {len(posed)} frames, too few for a pair. Compare the times."
        )
    frames = range(len(recording))[entry.start : entry.stop]
    count = 0 if entry.split else round(held_out * len(posed))
    if count <= gap:
        return [_Part(recording, frames, entry.split or "train")]
    cut = int(posed[-count])
    ranges = {"train": range(frames.start, cut), "val": range(cut, frames.stop)}
    return [_Part(recording, frames, split) for split, frames in ranges.items() if frames]


def _check_apart(parts: list[_Part]) -> None:
    for a, b in itertools.product(*([part for part in parts if part.split == s] for s in ("train", "val"))):
        shared = range(max(a.frames.start, b.frames.start), min(a.frames.stop, b.frames.stop))
        if shared and a.recording.path.samefile(b.recording.path):
            raise UserError(
                f"{a.recording.path}: frame {shared[0]} is in both splits. Part them with start and stop."
            )
