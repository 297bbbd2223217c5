"""Self-calibration on maps that are made by hand. OpenCV projects their points."""

import dataclasses

import cv2
import numpy as np
import pytest

from jvo.geometry import similarity
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.mapping import lens
from jvo.mapping.calibration import Prior, calibrate
from jvo.mapping.map import Factors, Frames, Keyframes, Landmarks, Map, Observations, layout
from jvo.mapping.undistortion import seen_through
from jvo.slam.self_calibration import contradiction
from tests.mapping.flights import CAMERA, error, line, mapped

GUESS = Camera.from_fov(70, width=640, height=480)
NOISE = 0.3


def camera(focal, model="radtan", k1=0.0, k2=0.0):
    lens = {"model": model, "distortion": (k1, k2, 0.0, 0.0)}
    return dataclasses.replace(GUESS, fx=focal, fy=focal, cx=325.0, cy=235.0, **lens)


def swaying(times):
    steps = np.array([1.0, 0.4, 0.8, 0.2, 0.4, 0.1, 0]) * np.sin(np.outer(times, [3, 5, 2, 6, 4, 7, 0]) / 10)
    return similarity.retract(steps)


def straight(times):
    return similarity.retract(np.outer(times, [0, 0, 0.15, 0, 0, 0, 0]))


def project(true, points):
    function = cv2.fisheye.projectPoints if true.model == "equidistant" else cv2.projectPoints
    return function(points[:, None], np.zeros(3), np.zeros(3), true.matrix, np.array(true.distortion))[0][
        :, 0
    ]


def table(kind, count, **columns):
    blank = {name: np.zeros((count, *row), dtype) for name, (dtype, row) in layout(kind).items()}
    return kind(
        **{name: zeros + np.asarray(columns.get(name, 0), zeros.dtype) for name, zeros in blank.items()}
    )


def map_of(true, path=swaying, believed=GUESS, count=10):
    """Each keyframe begins 40 landmarks, on the rays that `believed` gives them. A frame lies between two."""
    rng, T = np.random.default_rng(0), path(np.arange(count))
    anchors = np.repeat(np.arange(count), 40)
    first_pixels, depths = (
        rng.uniform((40, 30), (600, 450), (len(anchors), 2)),
        rng.uniform(3, 8, len(anchors)),
    )
    rays = true.unproject(first_pixels)
    depths /= np.linalg.norm(rays, axis=1)
    world = np.einsum(
        "nij,nj->ni", T[anchors], np.column_stack([rays * depths[:, None], np.ones_like(depths)])
    )
    points = np.einsum("kij,nj->kni", invert(T), world)[..., :3]
    is_near = abs(np.arange(count)[:, None] - anchors) < 4
    is_ahead = np.linalg.norm(points[..., :2], axis=2) < 1.1 * np.hypot(*rays[:, :2].T).max() * points[..., 2]
    keyframes, landmarks = np.nonzero(is_near & is_ahead)
    pixels = project(true, points[keyframes, landmarks]) + rng.normal(0, NOISE, (len(keyframes), 2))
    inside = ((pixels > 0) & (pixels < (639, 479))).all(1)
    seen = {"keyframes": keyframes[inside], "landmarks": landmarks[inside], "pixels": pixels[inside]}
    seen |= {"image_pixels": pixels[inside], "covariances": NOISE**2 * np.eye(2)}
    odometry = {
        "firsts": np.arange(count - 1),
        "seconds": np.arange(1, count),
        "information": 1e4 * np.eye(7),
    }
    own = np.arange(2 * count - 1) // 2
    return Map(
        table(Keyframes, count, S_map_keyframe=T, typical_depths=5, intrinsics=believed.intrinsics),
        table(
            Landmarks,
            len(anchors),
            anchors=anchors,
            points_anchor=np.column_stack([believed.unproject(first_pixels), 1 / depths]),
        ),
        table(Observations, inside.sum(), **seen, inverse_depth_deviations=np.inf),
        table(Factors, count - 1, **odometry, S_first_second=invert(T[:-1]) @ T[1:]),
        Frames(np.arange(len(own)) / 2, own, invert(T[own]) @ path(np.arange(len(own)) / 2)),
    )


@pytest.mark.parametrize(
    "true",
    [
        camera(880),  # 40 degrees.
        camera(600, k1=0.1),
        camera(400, k1=-0.12, k2=0.03),
        camera(225),  # 110 degrees.
        camera(245, "equidistant", 0.02, -0.005),  # 150 degrees.
    ],
)
def test_a_lens_is_found_from_a_guess_of_seventy_degrees(true):
    fit = calibrate(map_of(true), GUESS, Prior(GUESS))
    assert fit.camera.model == true.model
    assert abs(fit.camera.fx / true.fx - 1) < min(0.01, 2 * fit.deviations[0])
    np.testing.assert_allclose(fit.camera.intrinsics[2:], true.intrinsics[2:], atol=3)
    assert lens.difference(fit.camera, true) < 0.01
    assert error(swaying(np.arange(19) / 2), fit.map.trajectory().T_world_camera, "sim3") < 0.01


def test_a_straight_drive_leaves_the_focal_length_unknown():
    fit = calibrate(map_of(camera(600), straight), GUESS, Prior(GUESS))
    assert fit.deviations[0] > 0.2


def test_a_frame_between_two_keyframes_takes_half_of_each_correction():
    true = camera(GUESS.fx)
    map_ = map_of(true, believed=true)
    S, shift = map_.keyframes.S_map_keyframe, similarity.retract(np.array([0.04, 0, 0, 0, 0, 0, 0]))
    S[5] = shift @ S[5]  # The odometry's path then bends to this keyframe and back.
    for frame in 9, 11:
        wrong = (shift + np.eye(4)) / 2 @ swaying([frame / 2])[0]
        map_.frames.S_keyframe_camera[frame] = invert(S[frame // 2]) @ wrong
    poses = calibrate(map_, true, Prior(true)).map.trajectory().T_world_camera
    assert error(swaying(np.arange(19) / 2), poses, "sim3") < 0.003


def test_only_a_calibration_that_is_clearly_wrong_is_contradicted():
    assert contradiction(map_of(camera(560)), GUESS).fx == pytest.approx(560, rel=0.03)
    assert contradiction(map_of(camera(1.03 * GUESS.fx)), GUESS) is None
    assert contradiction(map_of(camera(560), straight), GUESS) is None


def test_observations_pass_to_another_camera_with_their_covariances():
    fisheye = camera(300, "equidistant", 0.02)
    map_ = map_of(camera(GUESS.fx))
    seen, bent = map_.observations, seen_through(map_, GUESS, fisheye).observations
    np.testing.assert_allclose(bent.pixels, project(fisheye, GUESS.unproject(seen.pixels)), atol=1e-3)
    samples = seen.pixels[0] + np.random.default_rng(0).normal(0, NOISE, (20_000, 2))
    scatter = np.cov(project(fisheye, GUESS.unproject(samples)).T)
    np.testing.assert_allclose(bent.covariances[0], scatter, atol=0.03 * scatter.max())
    narrower = seen_through(map_, GUESS, camera(900)).observations.image_pixels
    assert 0 < len(narrower) < len(seen.pixels) / 2 and (narrower > -0.5).all()


@pytest.mark.parametrize("path", [line(0, 0.1)[:0], line(0, 0.1), line(0, 1)])
def test_a_map_with_next_to_nothing_in_it_contradicts_nothing(path):
    assert contradiction(mapped(path)[0], CAMERA) is None
