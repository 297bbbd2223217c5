import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.geometry.camera import Camera

LENSES = [
    ("pinhole", ()),
    ("radtan", (-0.28340811, 0.07395907, 0.00019359, 1.76187114e-05)),
    ("radtan", (0.262383, -0.953104, -0.005358, 0.002628, 1.163314)),
    ("radtan", (0.5, -0.2, 0.001, -0.002, 0.1, 0.8, -0.1, 0.15)),
    ("equidistant", (0.0, 0.0, 0.0, 0.0)),
    ("equidistant", (0.0035, 0.0007, -0.002, 0.0002)),
]


def make_camera(model="pinhole", distortion=(), focal=46.0):
    return Camera(
        fx=focal, fy=focal + 1, cx=36.7, cy=24.8, width=75, height=48, model=model, distortion=distortion
    )


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_projection_agrees_with_opencv(model, distortion):
    camera = make_camera(model, distortion)
    points = np.random.default_rng(0).uniform((-1, -1, 1.5), (1, 1, 4), (50, 1, 3))
    points[0] = 0, 0, 2
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    expected, _ = project(points, np.zeros(3), np.zeros(3), camera.matrix, np.array(distortion or [0.0] * 4))
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-9)


@pytest.mark.parametrize(("model", "distortion"), LENSES)
def test_rays_project_to_their_pixels(model, distortion):
    camera = make_camera(model, distortion)
    rays = camera.rays()
    np.testing.assert_array_equal(rays[..., 2], 1)
    np.testing.assert_allclose(
        camera.project(3 * rays), np.indices((48, 75))[::-1].transpose(1, 2, 0), atol=1e-7
    )


def test_a_fisheye_has_no_ray_past_a_right_angle():
    camera = make_camera("equidistant", (0.0,) * 4, focal=20.0)
    y, x = np.indices((48, 75))
    angle = np.hypot((x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy)
    missing = np.isnan(camera.rays()[..., 0])
    assert missing[angle > np.pi / 2].all()
    assert not missing[angle < 1.5].any()


@given(st.integers(1, 2000), st.integers(1, 2000))
def test_resizing_keeps_the_image_corners(width, height):
    camera = make_camera()
    corners = np.array([[-0.5, -0.5], [74.5, 47.5]])
    rays = np.column_stack([(corners - (camera.cx, camera.cy)) / (camera.fx, camera.fy), np.ones(2)])
    projected = camera.resized(width=width, height=height).project(rays)
    np.testing.assert_allclose(projected, [[-0.5, -0.5], [width - 0.5, height - 0.5]], atol=1e-9)
