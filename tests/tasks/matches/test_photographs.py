"""Windows of real texture: their geometry, their pictures and the matches' own loss."""

import cv2
import jax
import numpy as np
import pytest
from scipy import ndimage, stats

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.recordings.media.photos import write_image
from jvo.recordings.rendered.scene import Scene, pose
from jvo.tasks.matches import planes
from jvo.tasks.matches.losses import match_loss
from jvo.tasks.matches.pictures import read_pictures
from jvo.tracking.frontend.matching import Matches

CAMERA = Camera.from_fov(60, width=128, height=96)
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 400)), 4)
PICTURE = (128 + 500 * NOISE).clip(0, 255).astype(np.uint8)


def carried_errors(seed, offset=0.0, **faults):
    """How far the first image is from the second, where its depths and the true motion say it is seen."""
    scene = Scene(
        path=lambda time: pose(x=0.2 * time, z=0.1 * time, yaw=40 + 3 * time), frames=2, noise=0, **faults
    )
    first, second = planes.record(scene, [[PICTURE]], CAMERA, np.random.default_rng(seed))
    T_second_first = invert(scene.path(1)) @ scene.path(0)
    points = (CAMERA.rays() * first["depth"][..., None]) @ T_second_first[:3, :3].T + T_second_first[:3, 3]
    x, y = np.moveaxis(CAMERA.project(points) + offset, -1, 0)
    carried = ndimage.map_coordinates(second["image"].astype(float), [y, x], order=1, cval=np.nan)
    assert first["depth"].min() > 0.5 and np.ptp(first["depth"]) > 1
    return np.abs(carried - first["image"])[np.isfinite(carried)]


@pytest.mark.parametrize("seed", range(3))
def test_the_planes_move_as_their_depths_and_the_poses_say(seed):
    exact, *shifted = (np.median(carried_errors(seed, offset)) for offset in (0, -0.25, 0.25))
    assert exact < 0.8 and min(shifted) > 1.5 * exact


@pytest.mark.parametrize("fault", [{"flicker": 0.5}, {"intruder": True, "intruder_speed": 0.2}])
def test_relighting_and_a_passer_by_break_that(fault):
    assert carried_errors(0, **fault).mean() > 1.2 * carried_errors(0).mean()


def test_a_blurred_frame_is_the_mean_of_the_views_during_its_exposure():
    def images(speed, **options):
        scene = Scene(path=lambda time: pose(yaw=speed * time), noise=0, **options)
        return [x["image"] for x in planes.record(scene, [[PICTURE]], CAMERA, np.random.default_rng(0))]

    blurred, sharp = images(8, frames=2, blur=0.5)[1], images(0.5, frames=21)[12:]
    np.testing.assert_allclose(blurred, np.mean(sharp, axis=0), atol=1)


def test_validation_has_the_last_pictures_of_each_folder_and_video(tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "walk.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for index in range(10):
        video.write(np.full((48, 64, 3), 20 * index, np.uint8))
        write_image(tmp_path / f"photos/{index}.png", np.full((20, 1600 - 170 * index), 20 * index, np.uint8))
    video.release()
    splits = read_pictures([tmp_path / "photos", tmp_path / "walk.avi"])
    numbers = {name: [[round(x.mean() / 20) for x in own] for own in split] for name, split in splits.items()}
    assert numbers == {"train": [[*range(8)]] * 2, "val": [[8, 9]] * 2}
    assert splits["train"][0][0].shape == (10, 800) and splits["val"][0][-1].shape == (20, 70)


def test_a_lone_picture_is_refused(tmp_path):
    write_image(tmp_path / "only.png", PICTURE)
    with pytest.raises(UserError, match="validation needs another"):
        read_pictures([tmp_path])


def test_the_match_loss_is_a_students_t_widened_along_the_epipolar_line():
    # A step of 0.2 m to the right moves a point at 2 m by 10 pixels, and by 0.4 more for its depth's error.
    window = {
        "intrinsics": np.array([100.0, 100, 0, 0]),
        "corners": np.array([[30, 0], [20, 0], [0.5, 0]]),
        "depth_weight": np.array([50.0, 0]),
        "T_first_camera": pose(x=0.2)[None],
    }
    covariance = np.array([[0.09, 0.03], [0.03, 0.04]])
    pixels = np.array([[[20.5, np.nan], [19.7, np.nan]]])
    matches = Matches(pixels, np.stack([covariance] * 2, -1)[None], np.array([[True, False]]))
    density = stats.multivariate_t([20, 20], covariance + np.diag([0.1**2 + 0.4**2, 0.1**2]), df=2.4**2)
    expected = -density.logpdf([20.5, 19.7]) - np.log(2 * np.pi)
    np.testing.assert_allclose(jax.jit(match_loss)(matches, window), expected, rtol=1e-4)
