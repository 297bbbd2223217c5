"""Markers, targets and loss masks, against figures worked by hand."""

import numpy as np
import pytest

from jvo.tasks.watershed import BoxAssign, ClassAssign, EnergyAssign, markers
from jvo.tasks.watershed.pages import as_masks, make_objects
from jvo.tasks.watershed.supervision import loss_weights, supervise
from jvo.tasks.watershed.targets import draw_maps, help_map


def objects(*spans, classes=None, **more):
    """Each span is (left, top, right, bottom) in whole pixels, without its ends."""
    return make_objects(np.array(spans) - 0.5, classes or range(1, len(spans) + 1), **more)


def target(assign, things, size=(32, 24), stride=0, **options):
    return np.asarray(supervise(assign, 20, 9, draw_maps(assign, things, size, **options)[stride]).target)


def test_the_middle_row_of_the_9x9_marker():
    row = [0, 4.75, 9.5, 14.25, 19, 14.25, 9.5, 4.75, 0]
    np.testing.assert_allclose(19 * markers.oval(9, 9)[4], row, atol=1e-9)
    box = objects((4, 2, 17, 13))  # 13 x 11, so the marker starts at (6, 3).
    assert target(EnergyAssign(), box)[7, 5:16].tolist() == [0, 0, 5, 10, 14, 19, 14, 10, 5, 0, 0]
    regressed = target(EnergyAssign(loss="reg"), box)
    np.testing.assert_allclose(regressed[7, 6:15], [-10, *row[1:-1], -10])
    np.testing.assert_array_equal(regressed[3:12, 10], regressed[7, 6:15])


@pytest.mark.parametrize(("profile", "half_way"), [("root", 19 * 0.5**0.5), ("quadratic", 4.75)])
def test_profiles_keep_the_peak(profile, half_way):
    energy = target(EnergyAssign(loss="reg", profile=profile), objects((0, 0, 9, 9)))
    np.testing.assert_allclose(energy[4, [4, 6]], [19, half_way], rtol=1e-6)


def test_a_marker_cut_by_the_border_keeps_its_peak():
    energy = target(EnergyAssign(), objects((0, 0, 3, 3)))
    assert energy[1, :6].tolist() == [14, 19, 14, 10, 5, 0]


def test_markers_that_follow_the_box():
    things = objects((0, 0, 20, 10), (28, 0, 29, 20))  # The second would be under 2 pixels wide.
    classes = target(ClassAssign(marker=None, share=0.5, shape="square"), things)
    assert (np.argwhere(classes).min(0).tolist(), np.argwhere(classes).max(0).tolist()) == ([3, 5], [7, 14])
    np.testing.assert_allclose(markers.square(7, 5)[2], np.array([1, 2, 3, 3, 3, 2, 1]) / 3)
    assert markers.oval(2, 2).all()
    assert help_map(things, (32, 24)).sum() == help_map(things, (32, 24))[1:9, 2:18].sum() == 16 * 8


def test_a_hull_follows_its_polygon_and_its_oval_has_one_peak():
    diamond = objects((0, 0, 21, 21), polygons=np.array([[[10, -0.5], [20.5, 10], [10, 20.5], [-0.5, 10]]]))
    energy = target(EnergyAssign(marker=None, share=1, shape="hull"), diamond)
    reach = np.abs(np.indices(energy.shape) - 10).sum(0)
    assert energy[reach <= 9].all() and not energy[reach >= 12].any() and energy[10, 10] == 19
    bar = objects((0, 0, 31, 7))
    ridge, peak = (target(EnergyAssign(marker=None, share=1, shape=x), bar) for x in ("hull", "hull_oval"))
    assert (ridge == 19).sum() == 25 and np.argwhere(peak == 19).tolist() == [[3, 15]]


def test_masks_give_the_chessboard_distance_and_survive_crops_and_mirrors():
    mask = np.zeros((5, 9), bool)
    mask[:, :5] = mask[4] = True
    things = objects((2, 2, 11, 7), classes=[3])._replace(masks=as_masks([mask]))
    options = {"marker": None, "share": 1, "shape": "mask"}
    assert target(EnergyAssign(**options), things)[4, 2:8].tolist() == [6, 13, 19, 13, 6, 0]
    whole = target(ClassAssign(**options), things)
    np.testing.assert_array_equal(whole[2:7, 2:11], 3 * mask)
    np.testing.assert_array_equal(
        target(ClassAssign(**options), things.moved((-1, 1), (32, 0))), whole[:, ::-1]
    )
    cut = things.moved(shift=(-5, 0)).clipped(27, 24)
    for each in (cut, cut.as_seen()):
        np.testing.assert_array_equal(target(ClassAssign(**options), each, (27, 24)), whole[:, 5:])


@pytest.mark.parametrize(
    ("overlap", "row"), [("max", "0222222211110"), ("no", "0222211111110"), ("nearest", "0222222111110")]
)
def test_overlap_rules(overlap, row):
    """Centres at 4 and 8. Pixel 6 is as near to both, and the second marker's rim of zeros is at 4."""
    things = objects((0, 0, 9, 9), (4, 0, 13, 9), classes=[2, 1])
    assert "".join(map(str, target(ClassAssign(overlap=overlap), things)[4, :13])) == row


def test_overlapping_energies_and_sizes():
    things = objects((0, 0, 9, 9), (5, 2, 12, 7))
    assert target(EnergyAssign(), things)[4, 4:9].tolist() == [19, 14, 10, 14, 19]
    assert target(EnergyAssign(overlap="no"), things)[4, 4:9].tolist() == [19, 5, 10, 14, 19]
    assert target(BoxAssign(), things)[4, [0, 6, 7]].tolist() == [[0, 0], [9, 9], [5, 7]]
    assert target(BoxAssign(overlap="max"), things)[4, 7].tolist() == [9, 9]
    assert target(ClassAssign(resolution="binary"), things).max() == 1


def test_coarse_targets_are_resized_or_drawn_afresh():
    things, size = objects((80, 32, 89, 41)), (163, 96)
    resized, redrawn = (
        target(EnergyAssign(strides=(1, 8), coarse=x), things, size, stride=1) for x in ("resize", "redraw")
    )
    assert resized.shape == redrawn.shape == (12, 21)
    assert np.argwhere(resized).tolist() == [[4, 10]]
    assert redrawn[4, 10] == 19 and np.count_nonzero(redrawn[4]) == 7
    sizes = target(BoxAssign(strides=(1, 8), coarse="redraw"), things, size, stride=1)
    assert sizes[4, 10].tolist() == [9, 9]  # Still in the pixels of the image.


def test_a_fixed_marker_may_stay_on_the_whole_object():
    things = objects((-8, 0, 13, 9)).clipped(32, 24)
    assert target(EnergyAssign(), things)[4].argmax() == 6
    assert target(EnergyAssign(), things, centre_on_whole=True)[4].argmax() == 2
    assert target(BoxAssign(), things, centre_on_whole=True)[4, 2].tolist() == [9, 21]


@pytest.mark.parametrize(
    ("balance", "expected"),
    [
        ("none", [1, 1, 1, 1]),
        ("mask_bg", [1, 1, 0, 0]),
        ("fg_bg_balanced", [400 / 63, 400 / 63, 400 / 63, 400 / 337]),
        ("by_class", [200, 400, 400 / 397, 400 / 397]),
        ("by_class_no_bg", [200, 400, 0, 0]),
    ],
)
def test_loss_masks(balance, expected):
    labels = np.zeros((20, 20), int)
    labels[10, 8:11] = 1, 1, 2
    weights = np.asarray(loss_weights(balance, labels > 0, labels, 3))
    np.testing.assert_allclose(weights[[10, 10, 13, 14], [8, 10, 13, 13]], expected, rtol=1e-6)


def test_the_background_of_a_regressed_energy_is_no_foreground():
    assign = EnergyAssign(loss="reg", balance="mask_bg")
    (maps,) = draw_maps(assign, objects((0, 0, 9, 9)), (32, 24))
    assert (
        supervise(assign, 20, 1, maps).weight.sum() == 45
    )  # The whole-numbered points under 4 from the origin.
