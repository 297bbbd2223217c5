import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.geometry.camera import Camera
from jvo.reconstruction.selection import ImageMotion, choose


def test_a_rest_gives_one_view_and_each_stretch_its_sharpest():
    motion = np.array([0, 0, 0, 0, 1, 1.4, 1.8, 2.2, 2.6, 9])
    sharpnesses = np.array([10, 10, 11, 10, 10, 12, 10, 15, 10, 10.0])
    assert choose(motion, sharpnesses, 1.0).tolist() == [2, 5, 8, 9]


@given(st.lists(st.tuples(st.floats(0, 0.9), st.floats(7, 10)), min_size=1, max_size=40))
def test_views_lie_one_to_two_spacings_apart(frames):
    steps, sharpnesses = np.array(frames).T
    gaps = np.diff((motion := np.cumsum(steps))[choose(motion, sharpnesses, 1.0)])
    assert ((gaps > 1 - 1e-9) & (gaps < 2 + 1e-9)).all()


@pytest.mark.parametrize(("shifts", "pixels"), [(range(0, 41, 2), 40), ([0, 2] * 10, 2)])
def test_a_steady_shift_adds_up_and_a_shake_does_not(shifts, pixels):
    wall = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 50), np.uint8), (400, 240))
    motion = ImageMotion(camera := Camera.from_fov(60, width=320, height=240))
    *_, total = [motion.advance(wall[:, shift : shift + 320], np.eye(3)) for shift in shifts]
    assert total * camera.fx == pytest.approx(pixels, rel=0.05)
