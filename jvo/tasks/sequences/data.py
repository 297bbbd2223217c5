"""Which segments each split has, how one is loaded, and what is measured on the training split."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from jvo.data.cache import BoundedCache
from jvo.data.cursor import Cursor
from jvo.data.pipeline import batches
from jvo.data.tfds.records import Record, reading_ahead
from jvo.errors import UserError
from jvo.labels.units import METRES
from jvo.tasks.sequences import tfds
from jvo.tasks.sequences.clips import Clip, depth_recording, make_clips
from jvo.tasks.sequences.config import Moments, SequencesConfig
from jvo.tasks.sequences.images import SOURCES, Image, given_moments, measure
from jvo.tasks.sequences.motion import path_of, to_labels
from jvo.training.task import Batch

_MEASURED_FRAMES = 2000  # Of each source, evenly spread.


class SequenceData:
    """Opens the data on first use, so that a run can predict where its training data is absent."""

    def __init__(self, config: SequencesConfig) -> None:
        self._config = config
        self._memory = BoundedCache(config.cache_megabytes * 2**20)

    @functools.cached_property
    def clips(self) -> dict[str, list[Clip]]:
        config = self._config
        return tfds.open_clips(config, config.tfds) if config.tfds else make_clips(config)

    @functools.cached_property
    def segments(self) -> dict[str, Int[np.ndarray, "segments 3"]]:
        """Rows of a clip, a first frame and a length. They are drawn once, and alike for every seed."""
        config, found = self._config.segments, {}
        for split, clips in self.clips.items():
            rng, rows = np.random.default_rng(0), []
            for number, clip in enumerate(clips):
                passes = config.midair_passes if SOURCES[clip.source] == "midair" else config.passes
                passes = passes if split == "train" else 1
                drawn = draw_segments(len(clip.truth), config.lengths, config.overlap, passes, rng)
                rows += [(number, frames.start, len(frames)) for frames in drawn]
            if clips and not rows:
                raise UserError(
                    f"the split '{split}' has at most {max(len(clip.truth) for clip in clips)} frames in a "
                    "row, too few for a segment. Give it more, or lower task.segments.lengths."
                )
            found[split] = np.array(rows)
        return found

    def sizes(self) -> dict[str, int]:
        if self._config.refine:  # Now, and not at the first evaluation.
            for clip in (clip for split, own in self.clips.items() if split != "train" for clip in own):
                depth_recording(clip, metric=True)
        return {split: len(rows) for split, rows in self.segments.items() if len(rows)}

    def dataset(self, split: str, cursor: Cursor) -> Iterable[Batch]:
        rows, lengths = self.segments[split], self._config.segments.lengths
        capacity = lengths[1] if lengths else int(rows[:, 2].max())

        def records(index: int, _: np.random.Generator) -> list[Record]:
            number, start, length = rows[index].tolist()
            record = self.clips[split][number].record
            return list(map(record, range(start, start + length))) if record else []

        return batches(
            reading_ahead(lambda index, _: self.load(split, index, capacity), records), len(rows), cursor
        )

    def load(self, split: str, index: int, capacity: int) -> Batch:
        number, start, length = self.segments[split][index].tolist()
        clip, images = (
            self.clips[split][number],
            [self.image(split, number, start + i) for i in range(length)],
        )
        labels = np.zeros((capacity - 1, 6), np.float32)
        path = path_of(clip.truth.T_world_camera[start : start + length])
        labels[: length - 1] = to_labels(path, self._config.labels)
        unit = {"unit": np.int32(clip.unit)} if split in self._partly_unscaled else {}
        return {**make_example(images, clip.source, capacity), "labels": labels, **unit}

    @functools.cached_property
    def _partly_unscaled(self) -> set[str]:
        return {split for split, clips in self.clips.items() for clip in clips if clip.unit != METRES}

    def image(self, split: str, clip: int, frame: int) -> Image:
        return self._memory.get((split, clip, frame), lambda: self.clips[split][clip].image(frame))

    def moments(self) -> dict[int, Moments]:
        """By source: those that the config gives, and for the others those of the training frames."""
        known, clips = given_moments(self._config.statistics), self.clips["train"]
        for source in {clip.source for clip in clips} - set(known):
            own = [(i, len(clip.truth)) for i, clip in enumerate(clips) if clip.source == source]
            frames = [(i, frame) for i, length in own for frame in range(length)]
            sample = frames[:: -(-len(frames) // _MEASURED_FRAMES)]
            known[source] = measure(self.image("train", *place) for place in sample)
        return known

    @functools.cached_property
    def training_motions(self) -> Float[np.ndarray, "steps 6"]:
        """Every step of the training split, from frame to frame. If any is in metres, only those count."""
        clips = [clip for clip in self.clips["train"] if clip.unit == METRES] or self.clips["train"]
        paths = (path_of(clip.truth.T_world_camera) for clip in clips)
        return np.concatenate([np.zeros((0, 6)), *(to_labels(path, "frame_to_frame") for path in paths)])


def draw_segments(
    frames: int, lengths: tuple[int, int] | None, overlap: int, passes: int, rng: np.random.Generator
) -> Iterator[range]:
    """Segments from the start of a path to its end. Passes differ by chance or, at one length, by offset."""
    if lengths is None:
        yield range(frames)
        return
    shortest, longest = lengths
    for start in range(0, longest, math.ceil(longest / passes)) if shortest == longest else [0] * passes:
        while start + shortest <= frames:
            stop = min(frames, start + int(rng.integers(shortest, longest + 1)))
            yield range(start, stop)
            start = stop - overlap


def make_example(images: Sequence[Image], source: int, capacity: int) -> Batch:
    """Padded to one length, so that one compilation serves all."""
    frames = np.zeros((capacity, *images[0].shape), np.uint8)
    frames[: len(images)] = images
    return {"frames": frames, "valid": np.arange(1, capacity) < len(images), "source": np.int32(source)}
