"""The frames that pairs are drawn from: drives through rendered rooms, or parts of recordings."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int, UInt8

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.recordings import Frame, Recording, open_recording
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.robot import add_sensor_noise, drive
from jvo.recordings.rendered.room import Room, make_room
from jvo.tasks.pairs.config import PairsConfig, RecordingConfig

SPLITS = ("train", "val")


class View(NamedTuple):
    colour: UInt8[np.ndarray, "height width 3"]
    depth: Float32[np.ndarray, "height width"] | None


class Clip(NamedTuple):
    """Consecutive frames of one camera, with their true poses. A clip lies wholly in one split."""

    name: str
    T_world_camera: Float[np.ndarray, "n 4 4"]
    has_pose: Bool[np.ndarray, " n"]
    camera: Camera | None
    has_depth: bool
    actions: Int[np.ndarray, " n-1"] | None
    view: Callable[[int], View]
    notes: tuple[str, ...] = ()


def make_clips(config: PairsConfig) -> dict[str, list[Clip]]:
    """The clips of each split. Nothing is rendered or compiled until a view is asked for."""
    if config.recordings is None:
        counts = config.rooms.train, config.rooms.val
        return {name: [_room_clip(config, s, i) for i in range(counts[s])] for s, name in enumerate(SPLITS)}
    if not config.recordings:
        raise UserError('task.recordings is empty. Name them, as in "task.recordings=[path/a, path/b]".')
    entries = [
        e if isinstance(e, RecordingConfig) else RecordingConfig(path=Path(e)) for e in config.recordings
    ]
    held_out = 0.0 if any(entry.split == "val" for entry in entries) else config.held_out
    parts = [part for entry in entries for part in _parts(entry, held_out, min(config.gaps))]
    for a, b in itertools.combinations(parts, 2):
        shared = range(max(a.frames.start, b.frames.start), min(a.frames.stop, b.frames.stop))
        if shared and a.split != b.split and a.recording.path.samefile(b.recording.path):
            raise UserError(
                f"{a.recording.path}: frame {shared[0]} is in both splits. Part them with start and stop."
            )
    return {name: [_recording_clip(config, part) for part in parts if part.split == name] for name in SPLITS}


def fit_to_model(recording: Recording, config: PairsConfig, *, depth: bool) -> Recording:
    """The one preprocessing, for training and for prediction."""
    return recording.decoding(depth=depth, right=False).resized(config.width, config.height)


def to_view(frame: Frame) -> View:
    return View(np.broadcast_to(frame.image, (*frame.image.shape[:2], 3)), frame.depth)


class _Part(NamedTuple):
    recording: Recording
    frames: range
    split: str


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
    parts = [
        _Part(recording, range(frames.start, cut), "train"),
        _Part(recording, range(cut, frames.stop), "val"),
    ]
    return [part for part in parts if part.frames]


def _recording_clip(config: PairsConfig, part: _Part) -> Clip:
    recording = fit_to_model(
        part.recording.select(part.frames.start, part.frames.stop), config, depth=config.depth
    )
    T_world_camera, has_pose = recording.true_poses()
    name = f"{recording.path} (frames {part.frames[0]} to {part.frames[-1]})"
    notes = [f"{recording.path}: {note}" for note in recording.notes]
    if dropped := int((~has_pose).sum()):
        notes.append(f"{name}: {dropped} frames lie outside the ground truth, and are left out.")

    def view(index: int) -> View:
        return to_view(recording.frame(index))

    return Clip(
        name,
        T_world_camera,
        has_pose,
        recording.camera,
        recording.has_depth,
        recording.actions,
        view,
        tuple(notes),
    )


def _room_clip(config: PairsConfig, split: int, number: int) -> Clip:
    seed = [config.rooms.seed, split, number]
    room = make_room(seed)
    T_world_camera, actions = drive(room, [*seed, 1], config.rooms.steps, config.robot)
    camera = Camera.from_fov(config.rooms.fov_deg, width=config.width, height=config.height)

    def view(index: int) -> View:
        noise_seed = np.random.SeedSequence([*seed, 2, index]).generate_state(1)[0]
        sensed = _sense(room, T_world_camera[index], noise_seed, camera, config.rooms.sensor_noise)
        return View(*map(np.array, sensed))

    name = f"{SPLITS[split]} room {number}"
    return Clip(name, T_world_camera, np.ones(len(T_world_camera), bool), camera, True, actions, view)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _sense(
    room: Room, T_world_camera: Array, seed: Array, camera: Camera, noisy: bool
) -> tuple[Array, Array]:
    colour, depth = render(room, T_world_camera, camera.rays())
    if noisy:
        colour, depth = add_sensor_noise(jax.random.key(seed), colour, depth)
    return jnp.rint(255 * colour).astype(jnp.uint8), depth
