"""The one preprocessing, for training and live frames alike: resize on the host, normalise on the device."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from PIL import Image as Pillow

from jvo.errors import UserError
from jvo.tasks.sequences.config import Moments, SequencesConfig, StatisticsConfig

Image = UInt8[np.ndarray, "height width 3"]
SOURCES = ("kitti", "midair", "other")  # Each has channel statistics of its own.
OTHER = SOURCES.index("other")


def source_of(layout: str) -> int:
    return 0 if layout.startswith("KITTI") else 1 if layout == "Mid-Air" else OTHER


def fit(image: UInt8[np.ndarray, "rows columns channels"], config: SequencesConfig, name: object) -> Image:
    """An RGB image of the model's size. `name` is its source's, for a message."""
    (rows, columns, channels), width, height = image.shape, config.width, config.height
    if config.resize == "crop":
        if rows < height or columns < width:
            raise UserError(
                f"{name}: is {columns}x{rows}, too small for a crop of {width}x{height}. Give larger frames, "
                "or use task.resize=rescale."
            )
        top, left = round((rows - height) / 2), round((columns - width) / 2)
        image = image[top : top + height, left : left + width]
    elif (rows, columns) != (height, width):
        # Pillow's bilinear filter is antialiased, and is the one that the original's weights have seen.
        picture = Pillow.fromarray(image if channels == 3 else image[..., 0])
        image = np.atleast_3d(np.asarray(picture.resize((width, height), Pillow.Resampling.BILINEAR)))
    return np.array(np.broadcast_to(image, (height, width, 3)), order="C")


def measure(images: Iterable[Image]) -> Moments:
    """The mean and the population deviation of each channel, over all pixels."""
    counts = sum(np.stack([np.bincount(c.ravel(), minlength=256) for c in image.T]) for image in images)
    shares, levels = counts / np.sum(counts, axis=1, keepdims=True), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt((shares * np.square(levels - mean[:, None])).sum(1))
    return Moments(mean=tuple(mean), std=tuple(np.maximum(std, 1 / 255)))


def given_moments(config: StatisticsConfig) -> dict[int, Moments]:
    given = {index: moments for index, name in enumerate(SOURCES) if (moments := getattr(config, name))}
    return {i: Moments(mean=tuple(np.add(m.mean, config.offset)), std=m.std) for i, m in given.items()}


def statistics_table(known: Mapping[int, Moments]) -> dict[str, Float[np.ndarray, "sources 3"]]:
    """A row for each source. One that is not known gets the mean of those that are."""
    rows = {index: np.array([moments.mean, moments.std], np.float32) for index, moments in known.items()}
    usual = np.stack(list(rows.values())).mean(0)
    table = np.stack([rows.get(index, usual) for index in range(len(SOURCES))], axis=1)
    return {"mean": table[0], "std": table[1]}


def with_given(table: Mapping[str, Array], config: StatisticsConfig) -> dict[str, Array]:
    """A run's stored table, under the statistics that its config gives now."""
    rows = dict(table)
    for source, moments in given_moments(config).items():
        rows = {name: own.at[source].set(np.array(getattr(moments, name))) for name, own in rows.items()}
    return rows


def normalise(
    frames: UInt8[Array, "batch frames height width 3"],
    source: Int[Array, " batch"],
    table: Mapping[str, Any],
) -> Float[Array, "batch frames height width 3"]:
    mean, std = (table[name][source][:, None, None, None] for name in ("mean", "std"))
    return (frames / np.float32(255) - mean) / std
