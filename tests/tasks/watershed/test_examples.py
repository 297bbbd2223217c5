"""Scaling, cropping, padding and the remedies for rare classes: the labels stay on their ink."""

import dataclasses
import json

import cv2
import jax
import numpy as np
import pytest

from jvo.data import Cursor
from jvo.data.pipeline import first_batch
from jvo.errors import UserError
from jvo.tasks.watershed import (
    AssignsConfig,
    ClassAssign,
    EnergyAssign,
    RareConfig,
    ViewConfig,
    WatershedConfig,
    pictures,
    views,
)
from jvo.tasks.watershed.data import WatershedData
from jvo.tasks.watershed.pages import Detections, Scene, make_objects
from jvo.tasks.watershed.predict import predict_files
from jvo.tasks.watershed.supervision import supervise_batch
from jvo.training import Request, RunConfig

COVERING = AssignsConfig(classes=ClassAssign(marker=None, share=1, shape="square"))
VIEW = ViewConfig(scales=(0.5, 1), max_edge=48, pad_to=32, mirror=0.5, upside_down=0.5)


def write_blocks(root, shift=0):
    """Grey blocks on white, whose shade is 50 times their class. The second class is rare."""
    (root / "Annotations").mkdir(parents=True)
    (root / "JPEGImages").mkdir()
    image, rows = np.full((120, 160), 255, np.uint8), []
    for place in range(20):
        x, y, kind = 30 * (place % 5) + 4 + shift, 28 * (place // 5) + 8, 1 + (place == 19)
        image[y : y + 8, x : x + 12] = 50 * kind
        box = f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + 12}</xmax><ymax>{y + 8}</ymax>"
        rows.append(f"<object><name>c{kind}</name><bndbox>{box}</bndbox></object>")
    for name, objects in (("a", rows), ("b", rows), ("c", rows), ("blank", [])):
        cv2.imwrite(str(root / f"JPEGImages/{name}.png"), image)
        (root / f"Annotations/{name}.xml").write_text(f"<annotation>{''.join(objects)}</annotation>")
    return root


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return WatershedConfig(root=write_blocks(tmp_path_factory.mktemp("blocks")), view=VIEW, assigns=COVERING)


def examples(config, count=30, **changes):
    data = WatershedData(dataclasses.replace(config, **changes))
    return [data.example(data.splits["train"][0], np.random.default_rng(seed)) for seed in range(count)]


def classes(example):
    return example["assigns"]["classes"]["1"]["classes"]


def assert_labels_are_on_their_ink(example):
    ink = np.where(example["image"] < 255, example["image"] // 50, 0)
    assert (classes(example) == ink)[classes(example) > 0].all() and ink.any()
    # Only a sliver of one pixel, at the edge of a crop, goes without a marker.
    missed = ((ink > 0) & (classes(example) == 0)).astype(np.uint8)
    assert not cv2.erode(missed, np.ones((2, 2)), borderValue=0).any()


def test_views_are_scaled_cropped_mirrored_and_padded_with_white(config):
    drawn = examples(config)
    for example in drawn:
        assert example["image"].shape == (64, 64, 1) and (example["image"][48:] == 255).all()
        assert_labels_are_on_their_ink(example)
    assert {example["assigns"]["boxes"]["1"]["sizes"].max() for example in drawn} == {6, 12}
    assert len({example["image"].tobytes() for example in drawn}) > 20


def test_a_large_page_may_shrink_instead(config):
    view = ViewConfig(scales=(1,), max_edge=80, oversize="shrink", pad_to=32)
    (example,) = examples(config, 1, view=view, colour=True)
    assert example["image"].shape == (64, 96, 3) and (example["box_members"] == 0).sum() == 20
    assert (example["boxes"][0] + 0.5).tolist() == [2, 4, 8, 8]


def test_crops_favour_the_top_left_corner_and_are_never_empty():
    image = np.indices((200, 200), np.uint8).transpose(1, 2, 0)
    full, sparse = (
        Scene(image, make_objects([box], [1])) for box in ([0, 0, 199, 199], [190, 190, 192, 192])
    )
    view, rng = ViewConfig(max_edge=16), np.random.default_rng(0)
    assert 0.25 < np.mean([not views.crop(view, full, rng).image[0, 0].any() for _ in range(600)]) < 0.35
    assert all(len(views.crop(view, sparse, luck).objects.boxes) for luck in (None, rng, rng, rng))


@pytest.mark.parametrize(("remedy", "shape", "rows"), [("up", (96, 96, 1), 1), ("full", (64, 96, 1), 3)])
def test_patches_make_a_rare_class_common(config, remedy, shape, rows):
    drawn = examples(config, rare=RareConfig(**{remedy: 1}, patch=(20, 18), grid=(4, 3)))
    for example in drawn:
        assert example["image"].shape == shape
        assert_labels_are_on_their_ink(example)
    middles = np.array([classes(example)[9 : 18 * rows : 18, 10:80:20] for example in drawn])
    assert middles.all() and 0.35 < (middles == 2).mean() < 0.65  # It is 1 in 20 on the pages.


def test_paired_images_are_channels_with_targets_of_their_own(config, tmp_path):
    paired = (write_blocks(tmp_path, shift=10),)
    for example in examples(config, 5, paired=paired):
        assert example["image"].shape == classes(example).shape == (64, 64, 2)
        assert (example["image"][..., 0] != example["image"][..., 1]).any()
        assert_labels_are_on_their_ink(example)
    (tmp_path / "Annotations/b.xml").unlink()
    with pytest.raises(UserError, match="has no page 'b' of 160x120"):
        examples(config, paired=paired)


def test_a_phase_gets_only_the_maps_that_it_reads(config):
    data = WatershedData(dataclasses.replace(config, model=dataclasses.replace(config.model, help=True)))
    whole, energy, boxes = (
        first_batch(data.dataset("train", Cursor(0, 2, shuffle=True, terms=terms, options=options)))
        for terms, options in [(None, None), (("energy",), ("help",)), (("boxes/stride_1",), ())]
    )
    assert set(whole["assigns"]) == {"energy", "classes", "boxes"}
    np.testing.assert_equal(energy, whole | {"assigns": {"energy": whole["assigns"]["energy"]}})
    del whole["help"]
    np.testing.assert_equal(boxes, whole | {"assigns": {"boxes": whole["assigns"]["boxes"]}})


def test_the_stitched_picture_has_a_row_for_each_member_assign_and_stride(config, tmp_path):
    assigns = AssignsConfig(
        energy=EnergyAssign(loss="reg", strides=(1, 8)), classes=ClassAssign(resolution="binary")
    )
    config = dataclasses.replace(config, assigns=assigns, paired=(write_blocks(tmp_path, shift=10),))
    (example,) = examples(config, 1)
    supervised = supervise_batch(config, 2, jax.tree.map(lambda x: x[None], example))
    supervised = jax.tree.map(lambda x: np.asarray(x[0]), supervised)
    perfect = {
        assign.head: {int(stride): x.target for stride, x in supervised[term].items()}
        for term, assign in assigns.by_term.items()
    }
    nothing = Detections(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))
    sheet = pictures.stitched(config, example, supervised, perfect, [nothing] * 2, "step 1")
    panels = sheet[18:].reshape(2, 5, 276, 3, 258, 3)[:, :, 18:]
    np.testing.assert_array_equal(panels[:, 1:, :, 0], panels[:, 1:, :, 1])
    assert (panels[0, 1] != panels[1, 1]).any() and (panels[0, 0, :, 0] != panels[0, 0, :, 1]).any()


def test_paired_images_are_predicted_together(config, tmp_path):
    class Ink:
        """Stands in for a network of the energy alone, whose energy is the ink."""

        step, config = 0, RunConfig(out=tmp_path)

        def local_weights(self):
            return {}, {"classes": np.array([list(b'"cell"')])}

        def on_device(self, batch):
            return {"level": 19 * (batch["image"] < 255), "energy": np.ones(batch["image"].shape)}

    assigns, other = AssignsConfig(classes=None, boxes=None), write_blocks(tmp_path / "other", shift=10)
    config = dataclasses.replace(config, assigns=assigns, paired=(other,))
    folders = [root / "JPEGImages" for root in (config.root, other)]
    predict_files(config, Ink(), Request(folders, tmp_path / "out", None))
    results = json.loads((tmp_path / "out/detections.json").read_text())
    assert len(results) == 2 * 4 * 20
    assert [min(x["bbox"] for x in results if x["image_id"] == k) for k in (1, 2)] == [
        [4, 8, 12, 8],
        [14, 8, 12, 8],
    ]
    with pytest.raises(UserError, match="stacks 2 paired images"):
        predict_files(config, Ink(), Request(folders[:1], tmp_path / "again", None))


def test_blank_pages_and_difficult_objects_are_not_trained_on(config, tmp_path):
    root = write_blocks(tmp_path)
    (root / "ImageSets/Main").mkdir(parents=True)
    (root / "ImageSets/Main/val.txt").write_text("c")
    for file in root.glob("Annotations/*"):
        file.write_text(file.read_text().replace("c1</name>", "c1</name><difficult>1</difficult>"))
    assert WatershedData(dataclasses.replace(config, root=root)).sizes() == {"train": 2, "val": 1}
    assert {kind for x in examples(config, 5, root=root) for kind in classes(x).flat} == {0, 2}


def test_masks_are_drawn_from_pixel_labels_or_asked_for(config, score_pages):
    assigns = AssignsConfig(classes=ClassAssign(marker=None, share=1, shape="mask"))
    (example,) = examples(
        config, 1, root=score_pages, assigns=assigns, view=ViewConfig(scales=(1,), pad_to=32)
    )
    stored = cv2.imread(str(score_pages / "segmentation_detection/pix_annotations_png/train-00000.png"), 0)
    np.testing.assert_array_equal(classes(example)[..., 0], stored)
    with pytest.raises(UserError, match="has no masks or pixel labels"):
        examples(config, assigns=assigns)
