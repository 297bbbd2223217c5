"""COLMAP's models and nerfstudio's transforms, written here from their documentation."""

import dataclasses
import json
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from jvo.recordings import open_recording
from jvo.recordings.calibration.reading import read_rig
from jvo.trajectory import read_trajectory
from tests.recordings.scene import CAMERA, difference, pose, row, save, seven, view, walk, warp_errors

POSES, NAMES = walk(5), [f"frame {k}.png" for k in (8, 9, 10, 11, 12)]
REGISTERED = [3, 0, 4, 1]  # In the model's order. Frame 2 has no pose.
INTRINSICS = {"fl_x": 60, "fl_y": 62, "cx": 39.5, "cy": 31, "w": 80, "h": 60}


def write_images(folder):
    for name, T in zip(NAMES, POSES, strict=True):
        save(folder / "images" / name, view(CAMERA, T)[0])


def write_colmap(folder, suffix="txt", model="sparse/0", names=NAMES):
    text, binary = "# Image list with two lines of data per image:\n", struct.pack("<Q", len(REGISTERED))
    for number, k in enumerate(REGISTERED, 1):
        values = seven(np.linalg.inv(POSES[k]))[[6, 3, 4, 5, 0, 1, 2]]
        text += row(number, values, 1, names[k]) + "10.5 20.5 -1 " * k + "\n"
        binary += struct.pack("<I7dI", number, *values, 1) + names[k].encode() + struct.pack("<xQ", k)
        binary += struct.pack("<ddq", 10.5, 20.5, -1) * k
    camera = struct.pack("<QiiQQ4d", 1, 1, 1, 80, 60, 60, 62, 39.5, 31)
    (folder / model).mkdir(parents=True)
    (folder / model / f"images.{suffix}").write_bytes(text.encode() if suffix == "txt" else binary)
    (folder / model / f"cameras.{suffix}").write_bytes(
        b"1 PINHOLE 80 60 60 62 39.5 31\n" if suffix == "txt" else camera
    )
    return folder / model


def write_transforms(folder, own=lambda k: {}, **keys):
    frames = []
    for k in REGISTERED:
        right, down, forward, position = POSES[k].T
        matrix = np.column_stack([right, -down, -forward, position]).tolist()
        frames.append({"file_path": f"./images/{NAMES[k]}", "transform_matrix": matrix, **own(k)})
    content = {"camera_model": "OPENCV", **INTRINSICS, "k1": 0, "k2": 0, "p1": 0, "p2": 0, **keys}
    return save(folder / "transforms.json", json.dumps({**content, "frames": frames}, indent=4))


WRITERS = [
    write_colmap,
    lambda folder: write_colmap(folder, "bin"),
    lambda folder: write_colmap(folder, "bin", "sparse") / "images.bin",
    lambda folder: write_colmap(folder, "txt", "colmap/sparse/0") / "images.txt",
    lambda folder: write_transforms(folder, applied_transform=np.eye(4)[:3].tolist()),
]


@pytest.mark.parametrize("write", WRITERS)
def test_a_model_is_a_recording_a_calibration_and_a_trajectory(tmp_path, jvo, write):
    write_images(tmp_path / "scene")
    model = write(tmp_path / "scene")
    for path in tmp_path / "scene", model:
        recording = open_recording(path)
        T, valid = recording.true_poses()
        assert (recording.camera, recording.timed, valid.tolist()) == (CAMERA, False, [1, 1, 0, 1, 1])
        np.testing.assert_allclose(T[valid], POSES[valid], atol=1e-12)
        assert difference(recording.frame(3).image, view(CAMERA, POSES[3])[0]) == 0
    assert read_rig([model]).left == CAMERA

    assert jvo("convert", model, tmp_path / "poses.txt")[0] == 0
    converted = read_trajectory(tmp_path / "poses.txt")
    assert converted.stamps.tolist() == [0, 1, 3, 4]
    np.testing.assert_allclose(converted.T_world_camera, POSES[valid], atol=1e-12)

    doubled = "".join(row(k, seven(T) * (2, 2, 2, 1, 1, 1, 1)) for k, T in enumerate(POSES))
    status, out, _ = jvo("eval", save(tmp_path / "truth.txt", doubled), model, "--json")
    score = json.loads(out)
    assert (status, score["pairs"], score["alignment"], score["scale"]) == (0, 4, "sim3", pytest.approx(2))


@pytest.mark.parametrize(
    ("names", "stamps"),
    [
        ([f"{k + 1:05d}.jpg" for k in range(5)], [0, 1, 3, 4]),
        (
            [f"rgb/{1305031229.5 + k / 4:.6f}.png" for k in range(5)],
            1305031229.5 + np.array([0, 1, 3, 4]) / 4,
        ),
    ],
)
def test_a_model_without_its_images_goes_by_their_names(tmp_path, jvo, names, stamps):
    model = write_colmap(tmp_path / "scene", names=names)
    assert jvo("convert", model, tmp_path / "poses.txt")[0] == 0
    np.testing.assert_array_equal(read_trajectory(tmp_path / "poses.txt").stamps, stamps)
    assert "COLMAP model" in jvo("info", model)[1]
    assert "Put them in images/" in jvo("info", tmp_path / "scene", "--stride", 2)[2]


def test_a_photograph_stays_as_colmap_saw_it(tmp_path):
    write_images(tmp_path)
    write_colmap(tmp_path)
    image = Image.open(tmp_path / "images" / NAMES[0])
    image.getexif()[0x0112] = 6
    image.save(tmp_path / "images" / NAMES[0], exif=image.getexif())
    assert difference(open_recording(tmp_path).frame(0).image, view(CAMERA, pose())[0]) == 0


@pytest.mark.parametrize("suffix", ["txt", "bin"])
def test_a_damaged_model_leaves_the_images_usable(tmp_path, jvo, suffix):
    write_images(tmp_path)
    file = write_colmap(tmp_path, suffix) / f"images.{suffix}"
    file.write_bytes(file.read_bytes()[:100])
    recording = open_recording(tmp_path)
    assert (len(recording), recording.truth) == (5, None) and str(file) in recording.notes[0]
    status, _, err = jvo("convert", file, tmp_path / "poses.txt")
    assert status == 2 and str(file) in err


def test_an_image_that_was_deleted_is_named(tmp_path):
    write_images(tmp_path)
    write_transforms(tmp_path)
    (tmp_path / "images" / NAMES[1]).unlink()
    recording = open_recording(tmp_path)
    np.testing.assert_allclose(recording.truth.T_world_camera, POSES[[0, 3, 4]], atol=1e-12)
    assert str(tmp_path / "images" / NAMES[1]) in " ".join(recording.notes)


def test_a_folders_own_files_come_before_its_model(tmp_path):
    write_images(tmp_path)
    write_colmap(tmp_path)
    save(tmp_path / "calib.txt", "70 70 39 30")
    save(tmp_path / "groundtruth.txt", "".join(row(k, seven(pose(k))) for k in range(5)))
    recording = open_recording(tmp_path)
    assert (recording.camera.fx, recording.truth.positions[:, 0].tolist()) == (70, [0, 1, 2, 3, 4])


def test_nerfstudios_depth_is_in_millimetres(tmp_path):
    write_images(tmp_path)
    for k in REGISTERED:
        save(tmp_path / f"depths/{k}.png", (1000 * view(CAMERA, POSES[k])[1]).round().astype(np.uint16))
    recording = open_recording(write_transforms(tmp_path, lambda k: {"depth_file_path": f"depths/{k}.png"}))
    before, after = warp_errors(recording, 3, 4)
    assert after < 1 < 10 < before and recording.truth.metric and not recording.frame(2).depth.any()


@pytest.mark.parametrize(
    ("keys", "model", "distortion"),
    [
        (
            {"camera_model": "OPENCV_FISHEYE", "k1": 0.1, "k2": 0.2, "k3": 0.3, "k4": 0.4},
            "equidistant",
            (0.1, 0.2, 0.3, 0.4),
        ),
        ({"is_fisheye": True, "k1": 0.1}, "equidistant", (0.1, 0, 0, 0)),
        (
            {"k1": 0.1, "k2": 0.2, "k3": 0.3, "k4": 0, "p1": 0.01, "p2": 0.02},
            "radtan",
            (0.1, 0.2, 0.01, 0.02, 0.3),
        ),
        ({"camera_model": "PINHOLE"}, "pinhole", ()),
    ],
)
def test_each_of_nerfstudios_lenses(tmp_path, keys, model, distortion):
    path = write_transforms(tmp_path, **keys)
    for file in path, shutil.copy(path, tmp_path / "camera.json"):
        assert read_rig([file]).left == dataclasses.replace(CAMERA, model=model, distortion=distortion)


def test_cameras_fitted_to_each_image_give_their_median_unless_they_zoom(tmp_path, refusal):
    rig = read_rig([write_transforms(tmp_path, lambda k: {"fl_x": 59.6 + k / 5})])
    assert rig.left.fx == pytest.approx(60) and "median" in rig.notes[0]
    assert "4 different cameras" in refusal(
        read_rig, [write_transforms(tmp_path, lambda k: {"fl_x": 50 + 9 * k})]
    )
    write_images(tmp_path)
    assert open_recording(tmp_path).camera is None
    assert "EQUIRECTANGULAR" in refusal(
        read_rig, [write_transforms(tmp_path, camera_model="EQUIRECTANGULAR")]
    )


def test_a_long_transforms_file_is_a_calibration(tmp_path):
    assert read_rig([write_transforms(tmp_path, lambda k: {"remark": "x" * 2**19})]).left == CAMERA


@pytest.mark.parametrize("first", [0, 1, 700])
@pytest.mark.parametrize("registered", [[1, 2, 4], [2, 3, 4]])
def test_ids_place_a_model_whose_first_images_have_no_pose(tmp_path, jvo, first, registered):
    save(tmp_path / "cameras.txt", "1 PINHOLE 80 60 60 62 39.5 31\n")
    save(
        tmp_path / "images.txt", "".join(f"{k + 1} 1 0 0 0 {k} 0 0 1 {first + k}.jpg\n\n" for k in registered)
    )
    assert [float(line.split()[0]) for line in jvo("convert", tmp_path, "-")[1].splitlines()] == registered


def test_an_angle_alone_takes_its_size_from_the_images(tmp_path):
    write_images(tmp_path)
    frames = [{"file_path": f"./images/{NAMES[0][:-4]}", "transform_matrix": np.eye(4).tolist()}]
    angles = {"camera_angle_x": 2 * np.arctan(40 / 60), "camera_angle_y": 2 * np.arctan(30 / 62)}
    save(tmp_path / "transforms.json", json.dumps({**angles, "frames": frames}))
    np.testing.assert_allclose(open_recording(tmp_path).camera.intrinsics, [60, 62, 39.5, 29.5])


def test_a_scene_that_comes_with_only_its_halved_images_has_their_camera(tmp_path):
    write_colmap(tmp_path)
    for name in NAMES:
        save(tmp_path / "images_2" / name, np.zeros((30, 40), np.uint8))
    np.testing.assert_allclose(open_recording(tmp_path).camera.intrinsics, [30, 31, 19.25, 15])
