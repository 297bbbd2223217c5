"""Pairs from recordings, with true poses, the tracker's, or none."""

from collections.abc import Iterable

import numpy as np

from jvo.errors import UserError
from jvo.labels.refining import fine_size
from jvo.labels.splits import Part, open_parts
from jvo.recordings import Frame, Recording
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.sources.split import Pairs, Scene, Shot, Split, join, pairs_along

_UNSCALED_STEP = 0.05  # About a hand's in metres, in a room as deep as the matcher first guesses.


def open_recordings(config: PairsConfig) -> dict[str, Split]:
    """The splits "train" and "val", and "test" if some recording is listed for it."""
    if not config.recordings:
        raise UserError('task.recordings is empty. Name them, as in "task.recordings=[path/a, path/b]".')
    parts = open_parts(
        config.recordings,
        config.held_out,
        unscaled_step=_UNSCALED_STEP,
        gap=min(config.gaps),
        needs_labels=not config.loss.self_supervised,
        allows_repeats=True,
    )
    names = dict.fromkeys(["val", "train", *(part.split for part in parts)])
    size = fine_size(part.recording for part in parts) if config.refine else None
    return {name: _to_split(config, [part for part in parts if part.split == name], size) for name in names}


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


def _to_split(config: PairsConfig, parts: Iterable[Part], fine: tuple[int, int] | None) -> Split:
    scenes, pairs, notes = list[Scene](), [], []
    for number, part in enumerate(parts):
        recording = fit_to_model(part.selected, config, depth=config.depth)
        scenes.append(_scene(part, recording, fine and part.selected.decoding(right=False).resized(*fine)))
        pairs.append(
            pairs_along(
                number, part.T_world_camera, config.gaps, stretch=part.stretch, actions=recording.actions
            )
        )
        if config.motion == "planar" and _tilts(pairs[-1], config):
            notes.append(
                f"{recording.path}: the camera rolls or pitches, which only task.motion=6dof estimates."
            )
    return Split(scenes, join(pairs), True, notes)


def _scene(part: Part, recording: Recording, fine: Recording | None) -> Scene:
    name = f"{recording.path} (frames {part.frames[0]} to {part.frames[-1]})"
    return Scene(
        name, recording.camera, inputs_of(recording), lambda i: to_shot(recording.frame(i)), part.unit, fine
    )
