"""Writes the drawn score pages as a data set in the layout of DeepScores 2017, with pixel labels."""

import os
from pathlib import Path

import numpy as np

from jvo.config.schema import build, to_plain
from jvo.recordings.media.photos import write_image
from jvo.support.files import make_output_folder, write_atomically
from jvo.tasks.watershed.config import ScoresConfig
from jvo.tasks.watershed.glyphs import draw_scores
from jvo.tasks.watershed.layouts.deepscores import (
    ANNOTATIONS,
    CLASS_TABLE,
    IMAGES,
    LISTS,
    PIXEL_LABELS,
    format_page,
)
from jvo.tasks.watershed.pages import Page


def write_scores(folder: str | os.PathLike[str], config: ScoresConfig | None = None) -> int:
    """Fills `folder` with the pages that `task.scores` would give, and returns their number."""
    folder, labels = Path(folder), draw_scores(build(ScoresConfig, to_plain(config), key="scores"))
    make_output_folder(folder, [IMAGES, ANNOTATIONS, PIXEL_LABELS, LISTS, CLASS_TABLE])
    for name in (ANNOTATIONS, LISTS, Path(CLASS_TABLE).parent):
        make_output_folder(folder / name)
    classes = enumerate(["background", *labels.classes])
    write_atomically(folder / CLASS_TABLE, "".join(f"{number},{name}\n" for number, name in classes))
    for split, pages in labels.splits.items():
        for page in pages:
            write_atomically(folder / ANNOTATIONS / f"{page.id}.xml", format_page(page, labels.classes))
            write_image(folder / IMAGES / f"{page.id}.png", page.read(1))
            write_image(folder / PIXEL_LABELS / f"{page.id}.png", _pixel_labels(page))
        write_atomically(folder / LISTS / f"{split}.txt", "".join(f"{page.id}\n" for page in pages))
    return sum(map(len, labels.splits.values()))


def _pixel_labels(page: Page) -> np.ndarray:
    assert page.read_masks
    labels, spans = np.zeros(page.size[::-1], np.uint8), (page.objects.boxes + 0.5).astype(int)
    for (left, top, right, bottom), kind, mask in zip(
        spans, page.objects.classes, page.read_masks(), strict=True
    ):
        labels[top:bottom, left:right][mask] = kind
    return labels
