import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jvo.errors import UserError
from jvo.trajectory import Trajectory, associate, interpolate
from jvo.trajectory.association import nearest
from tests.trajectory.paths import line, poses


def timed(*stamps):
    return Trajectory(line(len(stamps)), stamps)


def untimed(count, frames=None):
    return Trajectory(line(count), frames=frames)


def pairs(*arguments, **options):
    reference_rows, estimate_rows, by = associate(*arguments, **options)
    return reference_rows.tolist(), estimate_rows.tolist(), by


@given(st.lists(st.integers(0, 20), min_size=1), st.lists(st.integers(-5, 25)))
def test_nearest_is_the_first_of_the_closest(values, targets):
    values = np.sort(values)
    assert nearest(values, np.array(targets)).tolist() == [np.abs(values - t).argmin() for t in targets]


def test_the_offset_is_added_to_the_estimate():
    reference, estimate = timed(10, 11, 12, 13), timed(1.004, 2.05, 3)
    assert pairs(reference, estimate, offset=10) == ([1, 3], [0, 2], "time")
    assert pairs(reference, estimate, offset=10, tolerance=0.1) == ([1, 2, 3], [0, 1, 2], "time")


def test_arrays_need_not_be_in_order_of_time():
    assert pairs(timed(3, 1, 2), timed(2, 3, 1)) == ([1, 2, 0], [2, 0, 1], "time")


def test_pairing_by_index():
    assert pairs(untimed(2), timed(0.3, 0.4)) == ([0, 1], [0, 1], "row")
    assert pairs(timed(5, 6), timed(0.3, 0.4), by="index") == ([0, 1], [0, 1], "row")
    assert pairs(untimed(2), untimed(2, [1, 2])) == ([0, 1], [0, 1], "row")
    assert pairs(untimed(5), untimed(2), by="index") == ([0, 1], [0, 1], "row")
    assert pairs(untimed(5), untimed(3, [2, 4, 9])) == ([2, 4], [0, 1], "frame number")
    assert pairs(untimed(5), timed(1, 3)) == ([1, 3], [0, 1], "frame number")
    assert pairs(untimed(2, [1, 2]), untimed(2, [2, 3])) == ([1], [0], "frame number")


@pytest.mark.parametrize(
    ("reference", "estimate", "options", "message"),
    [
        (timed(1, 2), timed(7, 8.5), {}, r"from 1.000000 to 2.000000 s.*from 7.000000 to 8.500000 s"),
        (untimed(5), timed(0.1, 0.2), {}, "the reference has 5 poses and the estimate 2"),
        (untimed(3), untimed(2, [7, 8]), {}, "the reference has 0 to 2, and the estimate 7 to 8"),
        (untimed(2), timed(1, 2), {"by": "time"}, "the reference has no times"),
        (timed(1, 2), untimed(2), {"offset": 1}, "the estimate has no times"),
        (timed(1, 2), timed(1, 2), {"by": "index", "offset": 1}, "has no effect"),
        (timed(1, 2), timed(1, 2), {"tolerance": -1}, "0 s or more"),
        (timed(1, 2), timed(1, 1, 1, 1), {}, "4 poses have only 1 different times"),
        (timed(1, 2), timed(), {}, "the estimate has no poses"),
    ],
)
def test_what_cannot_be_paired_says_why(reference, estimate, options, message):
    with pytest.raises(UserError, match=message):
        associate(reference, estimate, **options)


def screw(stamps):
    return poses(np.outer(stamps, (1, 2, 3)), np.outer(stamps, (0, 0.7, 0)))


def test_interpolation_covers_only_the_overlap():
    truth_stamps, stamps = np.arange(1.0, 10), np.arange(41) / 4
    T, valid = interpolate(Trajectory(screw(truth_stamps), truth_stamps), stamps, max_gap=1.0)
    assert_array_equal(valid, (stamps >= 1) & (stamps <= 9))
    assert_allclose(T[valid], screw(stamps[valid]), atol=1e-13)
    assert_array_equal(T[~valid], [np.eye(4)] * 8)


def test_interpolation_bridges_no_gap_but_keeps_its_ends():
    _, valid = interpolate(timed(0, 1, 5, 6), [0.5, 1, 3, 5, 5.5], max_gap=1.5)
    assert valid.tolist() == [True, True, False, True, True]
    assert interpolate(timed(2), [1, 2, 3], max_gap=9)[1].tolist() == [False, True, False]
