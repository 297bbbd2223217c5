"""The paths that each split has: drives through rendered streets, or parts of recordings."""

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
from jvo.data.tfds.records import Record
from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import make_pose, nearest_rotation
from jvo.labels.refining import check_refinable
from jvo.labels.splits import Part, open_parts
from jvo.labels.units import METRES
from jvo.recordings import Recording
from jvo.recordings.checksum import stored_in
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.room import Room
from jvo.recordings.rendered.street import make_street
from jvo.tasks.sequences.config import SequencesConfig
from jvo.tasks.sequences.datasets import list_recordings
from jvo.tasks.sequences.images import OTHER, Image, fit, source_of
from jvo.training.console import note
from jvo.trajectory import Trajectory

SPLITS = ("train", "val", "test")
_UNSCALED_STEP = 1.0  # A car's in metres, for which the losses' weights are made.
_STREET_FOV_DEG, _STREET_RATE_HZ = 82.0, 10.0  # KITTI's.


class Clip(NamedTuple):
    """Two or more consecutive frames of one camera, each with a pose. It lies wholly in one split."""

    name: str  # Unique in its split.
    truth: Trajectory
    source: int  # An index into `SOURCES`.
    image: Callable[[int], Image]
    unit: int = METRES
    recording: Recording | None = None  # Its frames, with any depth.
    record: Callable[[int], Record] | None = None  # That holds a frame, in a prepared data set.


def make_clips(config: SequencesConfig) -> dict[str, list[Clip]]:
    """Nothing is rendered until an image is asked for."""
    if config.root is None and config.recordings is None:
        counts = config.streets.train, config.streets.val, 0
        return {name: [_street(config, s, i) for i in range(counts[s])] for s, name in enumerate(SPLITS)}
    roots = [config.root] if isinstance(config.root, Path) else config.root or ()
    entries = [entry for root in roots for entry in list_recordings(root, config.kitti, note)]
    if not (entries or config.recordings):
        raise UserError('no data is named. Add task.root=FOLDER, or "task.recordings=[path/a, path/b]".')
    opened = open_parts(
        [*entries, *(config.recordings or ())],
        config.held_out,
        unscaled_step=_UNSCALED_STEP,
        wants_colour=lambda path: (path / "image_2").is_dir(),
    )
    parts = [run for part in opened for run in part.runs()]
    cache = FrameCache(config.cache, note) if config.cache else None
    by_split = {split: [part for part in parts if part.split == split] for split in SPLITS}
    return {
        split: [_clip(config, cache, part, name) for part, name in zip(own, _names(own), strict=True)]
        for split, own in by_split.items()
    }


def depth_recording(clip: Clip, *, metric: bool) -> Recording:
    """The clip's frames for refinement, which is refused where it cannot work."""
    if clip.recording is None:
        raise UserError("task.refine needs recordings with depth. Name them in task.recordings.")
    check_refinable(clip.recording, metric=metric)
    return clip.recording


def _names(parts: Sequence[Part]) -> Iterator[str]:
    """The end of each path that tells it from the others, as flights of one number in two weathers need."""
    paths = {part.recording.path.parts for part in parts}
    depth = next(n for n in itertools.count(1) if len({path[-n:] for path in paths}) == len(paths))
    for recording, frames, *_ in parts:
        stretch = [f"{frames[0]}-{frames[-1]}"] * (len(frames) < len(recording))
        yield "_".join([*recording.path.parts[1:][-depth:], *stretch])


def _clip(config: SequencesConfig, cache: FrameCache | None, part: Part, name: str) -> Clip:
    recording, frames, T = part.recording.decoding(depth=False, right=False), part.frames, part.T_world_camera
    truth = Trajectory(make_pose(nearest_rotation(T[:, :3, :3]), T[:, :3, 3]), part.selected.stamps)

    def decode(index: int) -> Image:
        return fit(recording.frame(index).image, config, recording.path)

    @functools.cache
    def key() -> str:
        # The first frame's pixels stand for what no setting shows: the lens, the decoders and the filter.
        settings = config.width, config.height, config.resize, recording.layout, len(recording)
        return source_key(stored_in(recording), *settings, recording.camera, zlib.crc32(decode(0).tobytes()))

    def image(index: int) -> Image:
        load, shape = functools.partial(decode, frames[index]), (config.height, config.width, 3)
        return cache.get(key(), frames[index], shape, load) if cache else load()

    return Clip(name, truth, source_of(recording.layout), image, part.unit, part.selected)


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
