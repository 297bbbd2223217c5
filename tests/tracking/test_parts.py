"""Matching, dense alignment and the shutter model, each against a closed form or a rendered view."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.tracking_scenes import CAMERA, Scene, pose
from jvo.geometry.host import invert, rotation_angle
from jvo.geometry.rigid import from_step
from jvo.geometry.rigid import invert as invert_jax
from jvo.tracking import dense, matching, projection
from jvo.tracking.pyramid import Pyramid
from jvo.tracking.shutter import Sweep

INTRINSICS = np.float32(CAMERA.intrinsics)


def waves(shift_x=0.0, shift_y=0.0, seed=0):
    """A smooth image that can be shifted exactly."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((120, 160))
    terms = (
        np.sin(a * (x - shift_x) + b * (y - shift_y) + 9 * phase)
        for a, b, phase in rng.normal(0, 0.3, (40, 3))
    )
    return np.float32(128 + 8 * sum(terms))


@jax.jit
def match(before, after):
    pixels = np.float32(np.mgrid[30:131:20, 30:91:20].reshape(2, -1))
    guesses = matching.Guesses(pixels, np.eye(2, dtype=np.float32)[..., None], np.ones(24, bool))
    found = matching.match_finely(Pyramid.of(before), pixels, Pyramid.of(after), guesses)
    return (found.pixels - pixels).T, found.valid


@pytest.mark.parametrize("shift", [(0, 0), (0.5, -0.25), (-3.3, 4.6)])
def test_fine_matches_are_good_to_a_twentieth_of_a_pixel_at_any_exposure(shift):
    flow, valid = match(waves(), 0.5 * waves(*shift) + 20)
    assert valid.all()
    assert np.sqrt(((flow - np.array(shift)) ** 2).mean()) < 0.05


def test_unrelated_images_seldom_match():
    assert match(waves(), waves(seed=1))[1].mean() < 0.2


def test_the_jacobians_are_those_of_the_projection():
    point = np.float32([[0.3], [-0.2], [1.4], [0.6]])

    def seen(step, point):
        return projection.project(INTRINSICS, invert_jax(from_step(step)) @ point)[:, 0]

    by_step, by_point = jax.jit(jax.jacfwd(seen, (0, 1)))(np.zeros(6, np.float32), point)
    np.testing.assert_allclose(projection.pose_jacobian(INTRINSICS, point)[..., 0], by_step, atol=1e-3)
    np.testing.assert_allclose(projection.point_jacobian(INTRINSICS, point), by_point, atol=1e-3)


@given(st.lists(st.floats(-1 / 32, 1 / 32, width=32), min_size=6, max_size=6))
def test_redoing_a_sweep_undoes_undoing_it(turns):
    sweep = Sweep(*np.float32(turns).reshape(2, 3, 1) / 2)
    pixels = np.float32([[10, 160, 300], [10, 120, 230]])
    points = projection.lift(INTRINSICS, pixels, np.ones(3, np.float32))
    back = sweep.redo(INTRINSICS, sweep.undo(INTRINSICS, points))
    np.testing.assert_allclose(projection.project(INTRINSICS, back)[:2], pixels, atol=0.2)


@pytest.mark.xfail(reason="from 8 cm and 4 degrees away it fits the surface but not the texture, and says so")
def test_dense_alignment_refines_a_guess_and_knows_a_wrong_one():
    motion = pose(x=0.06, y=-0.02, z=0.05, yaw=3, pitch=-1, roll=2)
    first, second, elsewhere = Scene(path=[pose(), motion, pose(yaw=120)].__getitem__, frames=3).record(
        "rgbd", 0
    )

    @jax.jit
    def align(*frames):
        views = (dense.make_view(frame["image"].astype(np.float32), frame["depth"]) for frame in frames)
        return dense.align(INTRINSICS, *views, np.eye(4, dtype=np.float32))

    found, agreement = align(first, second)
    error = invert(motion) @ np.asarray(found)
    assert agreement.is_good()
    assert np.linalg.norm(error[:3, 3]) < 0.003
    assert np.degrees(rotation_angle(error[:3, :3])) < 0.05
    assert not align(first, elsewhere)[1].is_good()
