"""The paths that each split has: drives through rendered streets, or parts of recordings."""

import collections
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jvo.data.frame_cache import FrameCache, source_key
from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import make_pose, nearest_rotation
from jvo.recordings import Recording, open_recording
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.room import Room
from jvo.recordings.rendered.street import make_street
from jvo.tasks.sequences.config import RecordingConfig, SequencesConfig
from jvo.tasks.sequences.datasets import list_recordings
from jvo.tasks.sequences.images import OTHER, Image, fit, source_of
from jvo.training.console import note
from jvo.trajectory import Trajectory

SPLITS = ("train", "val", "test")
_STREET_FOV_DEG, _STREET_RATE_HZ = 82.0, 10.0  # KITTI's.


class Clip(NamedTuple):
    """Two or more consecutive frames of one camera, each with its true pose. It lies wholly in one split."""

    name: str  # Unique in its split.
    truth: Trajectory
    source: int  # An index into `SOURCES`.
    image: Callable[[int], Image]


class _Part(NamedTuple):
    recording: Recording
    frames: range
    split: str


def make_clips(config: SequencesConfig) -> dict[str, list[Clip]]:
    """Nothing is rendered until an image is asked for."""
    if config.root is None and config.recordings is None:
        counts = config.streets.train, config.streets.val, 0
        return {name: [_street(config, s, i) for i in range(counts[s])] for s, name in enumerate(SPLITS)}
    roots = [config.root] if isinstance(config.root, Path) else config.root or ()
    entries = [entry for root in roots for entry in list_recordings(root, config.kitti, note)]
    entries += [RecordingConfig(path=e) if isinstance(e, Path) else e for e in config.recordings or ()]
    if not entries:
        raise UserError('no data is named. Add task.root=FOLDER, or "task.recordings=[path/a, path/b]".')
    held_out = 0.0 if any(entry.split == "val" for entry in entries) else config.held_out
    parts = [part for entry in entries for part in _parts(entry, held_out)]
    _check_apart(parts)
    cache = FrameCache(config.cache, note) if config.cache else None
    by_split = {split: [part for part in parts if part.split == split] for split in SPLITS}
    return {
        split: [_clip(config, cache, part, name) for part, name in zip(own, _names(own), strict=True)]
        for split, own in by_split.items()
    }


def _open(entry: RecordingConfig) -> Recording:
    colour = (entry.path / "image_2").is_dir()
    recording = open_recording(entry.path, calib=entry.calib, colour=colour)
    for text in recording.notes:
        note(f"{entry.path}: {text}")
    if recording.truth is None:
        raise UserError(f"{entry.path}: has no ground truth to learn from. Put a groundtruth.txt in it.")
    return recording.decoding(depth=False, right=False)


def _parts(entry: RecordingConfig, held_out: float) -> list[_Part]:
    """The unbroken runs of frames that have poses. With no split named, the last of them are held out."""
    recording = _open(entry)
    covered = recording.select(entry.start, entry.stop).true_poses()[1]
    posed = np.arange(len(recording))[entry.start : entry.stop][covered]
    cut = len(posed) - (0 if entry.split else round(held_out * len(posed)))
    parts = [
        _Part(recording, range(run[0], run[-1] + 1), split)
        for split, frames in ((entry.split or "train", posed[:cut]), ("val", posed[cut:]))
        for run in np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        if len(run) > 1
    ]
    if not parts:
        raise UserError(f"{entry.path}: its truth covers no two frames in a row. Compare the times.")
    if dropped := len(covered) - len(posed):
        note(f"{entry.path}: {dropped} frames lie outside the ground truth, and are left out.")
    return parts


def _check_apart(parts: Sequence[_Part]) -> None:
    by_path = collections.defaultdict(list)
    for part in parts:
        by_path[part.recording.path.resolve()].append(part)
    for path, own in by_path.items():
        for a, b in itertools.pairwise(sorted(own, key=lambda part: part.frames.start)):
            if b.frames.start < a.frames.stop:
                where = "listed twice" if a.split == b.split else f"in both {a.split} and {b.split}"
                raise UserError(f"{path}: frame {b.frames.start} is {where}. Part them with start and stop.")


def _names(parts: Sequence[_Part]) -> Iterator[str]:
    """The end of each path that tells it from the others, as flights of one number in two weathers need."""
    paths = {part.recording.path.parts for part in parts}
    depth = next(n for n in itertools.count(1) if len({path[-n:] for path in paths}) == len(paths))
    for recording, frames, _ in parts:
        stretch = [f"{frames[0]}-{frames[-1]}"] * (len(frames) < len(recording))
        yield "_".join([*recording.path.parts[1:][-depth:], *stretch])


def _clip(config: SequencesConfig, cache: FrameCache | None, part: _Part, name: str) -> Clip:
    recording, frames, _ = part
    selected = recording.select(frames.start, frames.stop)
    T = selected.true_poses()[0]
    truth = Trajectory(make_pose(nearest_rotation(T[:, :3, :3]), T[:, :3, 3]), selected.stamps)

    def decode(index: int) -> Image:
        return fit(recording.frame(index).image, config, recording.path)

    @functools.cache
    def key() -> str:
        # The first frame's pixels stand for what no setting shows: the lens, the decoders and the filter.
        settings = config.width, config.height, config.resize, recording.layout, len(recording)
        return source_key(recording.path, *settings, recording.camera, zlib.crc32(decode(0).tobytes()))

    def image(index: int) -> Image:
        load, shape = functools.partial(decode, frames[index]), (config.height, config.width, 3)
        return cache.get(key(), frames[index], shape, load) if cache else load()

    return Clip(name, truth, source_of(recording.layout), image)


def _street(config: SequencesConfig, split: int, number: int) -> Clip:
    street, T_world_camera = make_street([config.streets.seed, split, number], config.streets.frames)
    street = jax.device_put(street)
    camera = Camera.from_fov(_STREET_FOV_DEG, width=config.width, height=config.height)
    truth = Trajectory(T_world_camera, np.arange(len(T_world_camera)) / _STREET_RATE_HZ)
    return Clip(
        f"street_{number}", truth, OTHER, lambda i: np.array(_look(street, T_world_camera[i], camera))
    )


@functools.partial(jax.jit, static_argnums=2)
def _look(street: Room, T_world_camera: Array, camera: Camera) -> Array:
    return jnp.rint(255 * render(street, T_world_camera, camera.rays())[0]).astype(jnp.uint8)
