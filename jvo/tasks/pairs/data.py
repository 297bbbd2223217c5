"""Which pairs each split has, and how one is loaded."""

import functools
import itertools
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jvo.data.cache import BoundedCache
from jvo.data.cursor import Cursor
from jvo.data.pipeline import batches
from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.tasks.pairs.clips import Clip, View, make_clips
from jvo.tasks.pairs.config import PairsConfig
from jvo.training.console import note
from jvo.training.task import Batch


class Pairs(NamedTuple):
    """One row for each pair of a split, by clip, then by gap, then by frame."""

    clip: Int[np.ndarray, " n"]
    source: Int[np.ndarray, " n"]
    target: Int[np.ndarray, " n"]
    action: Int[np.ndarray, " n"]  # 0 where actions are not an input.
    T_source_target: Float[np.ndarray, "n 4 4"]


class PairData:
    """Opens the data on first use, so that a run can predict where its training data is absent."""

    def __init__(self, config: PairsConfig) -> None:
        self._config = config
        self._cache = BoundedCache(config.cache_megabytes * 2**20)
        self._preloaded = False

    @functools.cached_property
    def clips(self) -> dict[str, list[Clip]]:
        clips = make_clips(self._config)
        for text in dict.fromkeys(text for clip in itertools.chain(*clips.values()) for text in clip.notes):
            note(text)
        return clips

    @functools.cached_property
    def inputs(self) -> frozenset[str]:
        """The optional inputs that the config asks for and every clip has."""
        config, clips = self._config, list(itertools.chain(*self.clips.values()))
        inputs = set()
        if config.actions and tuple(config.gaps) == (1,) and all(clip.actions is not None for clip in clips):
            inputs.add("action")
        flat = [clip.name for clip in clips if not clip.has_depth]
        if config.depth and not flat:
            inputs.add("depth")
        elif config.model.warps and config.model.network != "matcher":
            raise UserError("a regressor can warp only with depth as an input. Set task.model.warps=0.")
        elif config.depth:
            note(f"{flat[0]} has no depth, so depth is not an input, and no pairs are synthesised.")
        if config.model.warps or (config.augment.synthetic and "depth" in inputs):
            inputs.add("intrinsics")
            if name := next((clip.name for clip in clips if clip.camera is None), None):
                raise UserError(
                    f"{name}: has no calibration. Add a calib.txt, or list it as {{path: P, fov_deg: 70}}."
                )
        return frozenset(inputs)

    @functools.cached_property
    def pairs(self) -> dict[str, Pairs]:
        return {
            split: list_pairs(clips, self._config.gaps, "action" in self.inputs)
            for split, clips in self.clips.items()
        }

    def sizes(self) -> dict[str, int]:
        sizes = {split: len(pairs.clip) for split, pairs in self.pairs.items()}
        if not sizes["val"]:
            raise UserError(
                "no pair is held out. Raise task.held_out, or list a recording with `split: val`."
            )
        return sizes

    def dataset(self, split: str, cursor: Cursor) -> Iterable[Batch]:
        if split == "train" and not self._preloaded:
            self._preload()
        return batches(lambda index, _: self.load(split, index), len(self.pairs[split].clip), cursor)

    def load(self, split: str, index: int) -> Batch:
        number, source, target, action, T_source_target = (column[index] for column in self.pairs[split])
        views = [self._view(split, int(number), int(frame)) for frame in (source, target)]
        example = make_example(views, self.clips[split][number].camera, action, self.inputs)
        return {**example, "T_source_target": T_source_target}

    def _view(self, split: str, clip: int, frame: int) -> View:
        return self._cache.get((split, clip, frame), lambda: self.clips[split][clip].view(frame))

    def _preload(self) -> None:
        """Fills the cache, so that a damaged file is met now and not hours into the run."""

        def load_clip(split: str, number: int) -> None:
            for frame in np.flatnonzero(self.clips[split][number].has_pose).tolist():
                if not self._cache.full:
                    self._view(split, number, frame)

        self._preloaded = True
        jobs = [(split, number) for split, clips in self.clips.items() for number in range(len(clips))]
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda job: load_clip(*job), jobs))


def list_pairs(clips: Iterable[Clip], gaps: Iterable[int], with_actions: bool) -> Pairs:
    no_rows = np.zeros(0, np.int32)
    parts = [Pairs(no_rows, no_rows, no_rows, no_rows, np.zeros((0, 4, 4), np.float32))]
    for (number, clip), gap in itertools.product(enumerate(clips), sorted(gaps)):
        source = np.flatnonzero(clip.has_pose[:-gap] & clip.has_pose[gap:])
        action = clip.actions[source] if with_actions and clip.actions is not None else np.zeros_like(source)
        T = invert(clip.T_world_camera[source]) @ clip.T_world_camera[source + gap]
        parts.append(Pairs(np.full_like(source, number), source, source + gap, action, T.astype(np.float32)))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def make_example(views: list[View], camera: Camera | None, action: int, inputs: Collection[str]) -> Batch:
    """The model's input for a source and a target."""
    example = {"colour": np.stack([view.colour for view in views])}
    if "depth" in inputs:
        example["depth"] = np.stack([view.depth for view in views])  # type: ignore[misc]
    if "intrinsics" in inputs and camera:
        example["intrinsics"] = camera.intrinsics.astype(np.float32)
    if "action" in inputs:
        example["action"] = np.asarray(action, np.int32)
    return example
