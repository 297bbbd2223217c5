"""`jvo predict` for deep watershed detection: pages in, boxes, overlays and a report out."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jvo.errors import UserError
from jvo.recordings.media.photos import find_photos, read_photo, write_image
from jvo.report import page
from jvo.report.overlays import Canvas
from jvo.support.files import make_output_folder, write_atomically
from jvo.tasks.watershed import exports, network, pictures
from jvo.tasks.watershed.config import WatershedConfig
from jvo.tasks.watershed.detection import detect_pages, detected_classes
from jvo.training.console import note
from jvo.training.predictor import Predictor
from jvo.training.task import Request

_OVERLAYS, _REPORT = "overlays", "report.html"
_IN_REPORT = 8
_REPORT_SIDE = 960


def predict_files(config: WatershedConfig, predictor: Predictor, request: Request) -> list[Path]:
    request.refuse_unused("Give a detector images.")
    groups = _groups(request.inputs, config.members)
    names = _names([path for group in groups for path in group], request.inputs)
    stems = [Path(name).with_suffix("").as_posix() for name in names.values()]
    ids = dict(zip(names, exports.words(stems), strict=True))
    classes = detected_classes(config, network.class_names(predictor.local_weights()[1]))
    make_output_folder(request.out, [*exports.NAMES, _OVERLAYS, _REPORT])
    pages: list[exports.Detected] = []
    shown: list[page.Html] = []
    try:
        for group in groups:
            images = [read_photo(path, channels=config.channels) for path in group]
            if len({image.shape for image in images}) > 1:
                raise UserError(
                    f"{group[0]}: differs in size from an image that is paired with it. Resize one."
                )
            for path, image, found in zip(
                group, images, detect_pages(predictor.on_device, config, images), strict=True
            ):
                pages.append(exports.Detected(ids[path], names[path], image.shape[1::-1], found))
                if len(pages) <= config.predict.overlays:
                    pixels = pictures.overlay(image, found)
                    write_image(request.out / _OVERLAYS / f"{ids[path]}.jpg", pixels)
                    if len(pages) <= _IN_REPORT:
                        small = Canvas(pixels, min(max(pixels.shape), _REPORT_SIDE)).pixels
                        shown.append(page.picture(small, names[path]))
    finally:  # One damaged page, or Ctrl-C, must not lose the work before it.
        if pages:
            _write(
                request.out, classes, pages, shown, f"step {predictor.step} of the run {predictor.config.out}"
            )
            if len(pages) < len(names):
                note(f"the results of the first {len(pages)} of {len(names)} pages are in {request.out}")
    if 0 < config.predict.overlays < len(pages):
        note(f"the first {config.predict.overlays} of {len(pages)} get an overlay: task.predict.overlays")
    return [request.out / name for name in (*exports.NAMES, *[_OVERLAYS] * bool(shown), _REPORT)]


def _groups(inputs: Sequence[Path], members: int) -> list[tuple[Path, ...]]:
    if members == 1:
        return [(path,) for path in find_photos(inputs)]
    files = [find_photos([path]) for path in inputs]
    stems = {
        tuple(x.stem for x in paths) if path.is_dir() else ()
        for path, paths in zip(inputs, files, strict=True)
    }
    if len(set(inputs)) != members or len(inputs) != members or len(stems) > 1:
        raise UserError(
            f"this run stacks {members} paired images. Give {members} images, or {members} folders whose "
            "images have the same names, in the order of task.root and task.paired."
        )
    return list(zip(*files, strict=True))


def _names(files: Sequence[Path], inputs: Sequence[Path]) -> dict[Path, str]:
    """Each file's path below the one folder given, or its name where that is enough to tell it apart."""
    if len(inputs) == 1 and inputs[0].is_dir():
        return {path: path.relative_to(inputs[0]).as_posix() for path in files}
    distinct = len({path.name for path in files}) == len(files)
    return {path: path.name if distinct else path.as_posix() for path in files}


def _write(
    out: Path, classes: Sequence[str], pages: Sequence[exports.Detected], shown: Sequence[page.Html], by: str
) -> None:
    make_output_folder(out / exports.VOC_FOLDER)
    for name, text in exports.detection_files(classes, pages).items():
        write_atomically(out / name, text)
    counts = collections.Counter(np.concatenate([x.detections.classes for x in pages]).tolist())
    found = {kind: classes[kind - 1] for kind in sorted(counts)}
    blocks = [
        page.paragraph(f"{counts.total()} objects on {len(pages)} pages, by {by}."),
        page.table(["class", "objects"], [[name, str(counts[kind])] for kind, name in found.items()]),
        *([page.picture(pictures.legend(found), "The colours of the classes")] if found and shown else []),
    ]
    write_atomically(out / _REPORT, page.page("Detections", [*blocks, *shown]))
