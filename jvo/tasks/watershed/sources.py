"""Finds, checks and splits a data set, and writes a generated one."""

import collections
import os
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from jvo.config import build, to_plain
from jvo.errors import UserError, suggest
from jvo.files import make_output_folder, write_atomically
from jvo.geometry import boxes
from jvo.tasks.watershed.config import ScoresConfig, WatershedConfig
from jvo.tasks.watershed.glyphs import draw_scores
from jvo.tasks.watershed.layouts import deepscores
from jvo.tasks.watershed.layouts.deepscores_v2 import read_deepscores_v2
from jvo.tasks.watershed.layouts.dota import read_dota
from jvo.tasks.watershed.layouts.listing import BACKGROUND, Annotation, Listing
from jvo.tasks.watershed.layouts.muscima import read_muscima
from jvo.tasks.watershed.layouts.tfds import read_tfds
from jvo.tasks.watershed.layouts.voc import read_voc
from jvo.tasks.watershed.pages import Labels, Masks, Page, as_masks, make_objects
from jvo.training.console import say
from jvo.training.devices import is_leader

MAX_CLASSES = 4096
_SLACK = 1.0  # Pixels. Tools disagree on whether they count from 0 or 1, and on whether the last is included.
_COMMON = 20  # Objects. Where every other class has so many, a name that is used once is likely a slip.
_WARNINGS = 20


def load_members(config: WatershedConfig) -> list[Labels]:
    """The data set, and those whose pages are paired with its own, in the same order and classes."""
    if config.root:
        listings = [_read(root, config) for root in (config.root, *config.paired)]
    elif config.tfds:
        listings = [read_tfds(config.tfds)]
    else:
        return [draw_scores(config.scores)]
    classes, indices = _class_indices(listings, config)
    empty: list[str] = []
    members = [
        {
            split: [_page(x, indices, config.clip_boxes, empty) for x in pages]
            for split, pages in found.splits.items()
        }
        for found in listings
    ]
    more = [f"and {len(empty) - _WARNINGS} more"] * (len(empty) > _WARNINGS)
    for text in [*(f"{place} has no size, and is skipped" for place in empty[:_WARNINGS]), *more]:
        _warn(text)
    splits = _with_validation(members[0], config.val_share)
    partners = [
        _partners(splits, pages, root) for pages, root in zip(members[1:], config.paired, strict=True)
    ]
    return [Labels(classes, pages) for pages in (splits, *partners)]


def write_scores(folder: str | os.PathLike[str], config: ScoresConfig | None = None) -> int:
    """Writes the generated pages in the layout of DeepScores 2017, with pixel labels, and counts them."""
    folder, labels = Path(folder), draw_scores(build(ScoresConfig, to_plain(config), key="scores"))
    table, subfolders = (
        folder / deepscores.CLASS_TABLE,
        (deepscores.IMAGES, deepscores.ANNOTATIONS, deepscores.PIXEL_LABELS),
    )
    make_output_folder(folder, [*subfolders, deepscores.LISTS, deepscores.CLASS_TABLE])
    for name in (*subfolders, deepscores.LISTS, Path(deepscores.CLASS_TABLE).parent):
        make_output_folder(folder / name)
    write_atomically(
        table, "".join(f"{i},{name}\n" for i, name in enumerate(["background", *labels.classes]))
    )
    for split, pages in labels.splits.items():
        for page in pages:
            write_atomically(
                folder / deepscores.ANNOTATIONS / f"{page.id}.xml",
                deepscores.format_page(page, labels.classes),
            )
            for name, pixels in (
                (deepscores.IMAGES, page.read(1)),
                (deepscores.PIXEL_LABELS, _pixel_labels(page)),
            ):
                write_atomically(folder / name / f"{page.id}.png", cv2.imencode(".png", pixels)[1].tobytes())
        write_atomically(
            folder / deepscores.LISTS / f"{split}.txt", "".join(f"{page.id}\n" for page in pages)
        )
    return sum(map(len, labels.splits.values()))


def _pixel_labels(page: Page) -> np.ndarray:
    assert page.read_masks
    labels, spans = np.zeros(page.size[::-1], np.uint8), (page.objects.boxes + 0.5).astype(int)
    for (left, top, right, bottom), kind, mask in zip(
        spans, page.objects.classes, page.read_masks(), strict=True
    ):
        labels[top:bottom, left:right][mask] = kind
    return labels


def _read(root: Path, config: WatershedConfig) -> Listing:
    if not root.exists():
        raise UserError(f"{root}: there is no such folder. Give the data set's folder as task.root.")
    found = deepscores.read_deepscores(root) or read_muscima(root) or read_voc(root) or read_dota(root)
    if not (found := found or read_deepscores_v2(root, config.annotation_set)):
        raise UserError(
            f"{root}: is in no known layout. Give the folder that holds Annotations/ and JPEGImages/ "
            "(Pascal VOC), segmentation_detection/ (DeepScores), its JSON files and images/ (DeepScores 2), "
            "xml_annotations/ and images_png/ (MUSCIMA++), or dota_train/ (DOTA)."
        )
    split_of: dict[object, str] = {}
    for split, page in ((split, page) for split, pages in found.splits.items() for page in pages):
        if split_of.setdefault(page.image, split) != split:
            raise UserError(
                f"{root}: the page '{page.id}' is in both {split_of[page.image]} and {split}, so scores "
                "would mislead. Keep each page in one split."
            )
    return found


def _class_indices(
    listings: Sequence[Listing], config: WatershedConfig
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes, and the index of each name that an object has. Those of index 0 are left out."""
    everywhere = [page for found in listings for pages in found.splits.values() for page in pages]
    used = collections.Counter(name for page in everywhere for name in page.names)
    stated = config.classes or listings[0].classes
    train = [page for found in listings for page in found.splits.get("train", ())] or everywhere
    names = list(dict.fromkeys(stated or _implied_classes(train, used)))
    for name in config.skip_classes:
        if name not in names and name not in used:
            raise UserError(f"task.skip_classes: there is no class '{name}'. {suggest(name, names)}")
    left_out = [*BACKGROUND, *config.skip_classes, *listings[0].excluded]
    classes = tuple(name for name in names if name not in left_out and name.lower() not in BACKGROUND)
    if not 0 < len(classes) <= MAX_CLASSES:
        raise UserError(f"{config.root or 'task.tfds'}: has {len(classes)} classes. Give 1 to {MAX_CLASSES}.")
    known = dict.fromkeys(left_out, 0) | {name: index for index, name in enumerate(classes, 1)}
    indices = {}
    for name in used:
        alike = {known[name]} if name in known else {known[x] for x in known if _folded(x) == _folded(name)}
        if len(alike) != 1:
            page = next(page for page in everywhere if name in page.names)
            why = "" if stated else ", as the training pages have it once or never"
            raise UserError(
                f"{page.place(list(page.names).index(name))}: its class is unknown{why}. "
                f"{suggest(name, classes)} Correct it, or name it in task.classes or task.skip_classes."
            )
        indices[name] = alike.pop()
    return classes, indices


def _implied_classes(train: Sequence[Annotation], used: Mapping[str, int]) -> list[str]:
    """The names on the training pages, each in its commonest spelling."""
    spellings: dict[str, list[str]] = {}
    for name, _ in collections.Counter(name for page in train for name in page.names if name).most_common():
        # MUSCIMA++ tells its letters apart by case.
        spellings.setdefault(name if name.startswith("letter") else _folded(name), []).append(name)
    counts = {names[0]: sum(used[name] for name in names) for names in spellings.values()}
    repeated = [name for name, count in counts.items() if count > 1]
    return sorted(repeated if repeated and all(counts[name] >= _COMMON for name in repeated) else counts)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _page(stated: Annotation, indices: Mapping[str, int], clip: bool, empty: list[str]) -> Page:
    """Adds the places of boxes with no size to `empty`."""
    classes = np.array([indices[name] for name in stated.names], int)
    frame, sizes = boxes.of_image(*stated.size), boxes.sizes(stated.boxes)
    cut = boxes.intersect(stated.boxes, frame)
    flat, beyond = (sizes == 0).any(-1), np.abs(cut - stated.boxes).max(-1, initial=0) > _SLACK
    image = f"the image of {stated.size[0]}x{stated.size[1]}"
    problems = {
        "its box ends before it starts. Swap its minimum and maximum": (sizes < 0).any(-1),
        f"its box lies outside {image}. Correct or remove it": (boxes.areas(cut) == 0) & (beyond | ~flat),
        f"its box reaches outside {image}. Correct it, or set task.clip_boxes=true": beyond
        & (not clip and not stated.may_overhang),
    }
    for problem, wrong in problems.items():
        if len(found := np.flatnonzero(wrong & (classes > 0))):
            raise UserError(f"{stated.place(int(found[0]))}: {problem}.")
    empty += [stated.place(int(index)) for index in np.flatnonzero(flat & (classes > 0))]
    kept = (classes > 0) & ~flat
    objects = make_objects(cut, classes, stated.difficult, stated.polygons).pick(kept)
    read_all = stated.read_masks

    def read_masks() -> Masks:
        assert read_all
        return as_masks(read_all())[kept]

    return Page(stated.id, stated.size, objects, stated.image, read_masks if read_all else None)


def _with_validation(splits: dict[str, list[Page]], share: float) -> dict[str, list[Page]]:
    if "val" in splits or "train" not in splits:
        return splits
    if len(train := splits["train"]) == 1:
        _warn("there is one training page, so none is held out, and the run has no scores")
        return splits
    count = min(max(1, round(share * len(train))), len(train) - 1)
    chosen = set(np.random.default_rng(0).permutation(len(train))[:count].tolist())  # Alike for every seed.
    kept, held_out = (
        [page for i, page in enumerate(train) if (i in chosen) == held] for held in (False, True)
    )
    return {**splits, "train": kept, "val": held_out}


def _partners(
    splits: dict[str, list[Page]], others: dict[str, list[Page]], root: Path
) -> dict[str, list[Page]]:
    by_id = {page.id: page for pages in others.values() for page in pages}
    for page in (page for pages in splits.values() for page in pages):
        if page.id not in by_id or by_id[page.id].size != page.size:
            raise UserError(
                f"{root}: has no page '{page.id}' of {page.size[0]}x{page.size[1]} to go with {page.source}. "
                "Give paired images the same names and sizes."
            )
    return {split: [by_id[page.id] for page in pages] for split, pages in splits.items()}


def _warn(text: str) -> None:
    if is_leader():
        say(f"warning: {text}")
