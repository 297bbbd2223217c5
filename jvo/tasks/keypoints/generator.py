"""Writes the drawn garments as a data set in FashionAI's layout, with COCO files too."""

import os
from pathlib import Path

from jvo.config.schema import build, to_plain
from jvo.recordings.media.photos import write_image
from jvo.support.files import make_output_folder, write_atomically
from jvo.tasks.keypoints.coco_json import format_coco
from jvo.tasks.keypoints.config import GarmentsConfig
from jvo.tasks.keypoints.fashion_csv import format_csv
from jvo.tasks.keypoints.garments import draw_garments


def write_garments(folder: str | os.PathLike[str], config: GarmentsConfig | None = None) -> int:
    """Fills `folder` with the garments that `task.garments` would give, and returns their number."""
    folder, config = Path(folder), build(GarmentsConfig, to_plain(config), key="garments")
    make_output_folder(folder, ["Images", "Annotations"])
    make_output_folder(folder / "Annotations")
    for split in ("train", "val"):
        labels = draw_garments(config, split)
        for photo in labels.photos:
            write_image(folder / photo.path, photo.read())
        write_atomically(folder / f"Annotations/{split}.csv", format_csv(labels.skeleton, labels.instances))
        write_atomically(folder / f"Annotations/{split}.json", format_coco(labels))
    return config.train + config.val
