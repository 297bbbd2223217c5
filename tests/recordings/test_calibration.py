import contextlib
import dataclasses
import json
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.recordings.calibration.reading import read_rig
from tests.recordings.scene import pose, row, save

PINHOLE = Camera(fx=458.5, fy=457.25, cx=367.25, cy=248.375, width=752, height=480)
RADTAN = dataclasses.replace(PINHOLE, model="radtan", distortion=(-0.28, 0.07, 0.0002, 1e-05))
FISHEYE = dataclasses.replace(RADTAN, model="equidistant")
K, D = "[458.5, 0, 367.25, 0, 457.25, 248.375, 0, 0, 1]", "[-0.28, 0.07, 0.0002, 1e-05]"
LINE = "458.5 457.25 367.25 248.375"
OPENCV = f"""%YAML:1.0
---
image_width: 752
image_height: 480
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: {K}
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -0.28, 0.07, 2.0e-04,
       1e-05, 0. ]
"""
ROS = f"""image_width: 752
image_height: 480
camera_name: narrow
camera_matrix: {{rows: 3, cols: 3, data: {K}}}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: [-0.28, 0.07, 0.0002, 1e-05, 0]}}
rectification_matrix: {{rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}}
projection_matrix: {{rows: 3, cols: 4, data: [400, 0, 360, 0, 0, 400, 240, 0, 0, 0, 1, 0]}}
"""
KALIBR = f"""cam0:
  camera_model: pinhole
  intrinsics: [458.5, 457.25, 367.25, 248.375]
  distortion_model: radtan
  distortion_coeffs: {D}
  resolution: [752, 480]
"""
ORB_SLAM = "%YAML:1.0\n" + "".join(
    f"Camera.{name}: {value}\n"
    for name, value in zip(
        ["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"],
        f"{LINE} -0.28 0.07 0.0002 1e-05".split(),
        strict=True,
    )
)
FORMS = [
    (f"{LINE} -0.28 0.07 0.0002 1e-05", RADTAN),
    (f"{LINE} -0.28 0.07 0.0002 1e-05 0 0 0 0", RADTAN),
    (OPENCV, RADTAN),
    (
        OPENCV.replace("camera_matrix", "cameraMatrix").replace("distortion_coefficients", "distCoeffs"),
        RADTAN,
    ),
    (OPENCV + "fisheye_model: 1\n", FISHEYE),
    (ROS, RADTAN),
    (ROS.replace("plumb_bob", "equidistant"), FISHEYE),
    (
        f"header:\n  seq: 1\nheight: 480\nwidth: 752\ndistortion_model: plumb_bob\nd: {D}\nk: {K}\n---\n",
        RADTAN,
    ),
    (KALIBR, RADTAN),
    (KALIBR.replace("radtan", "equidistant"), FISHEYE),
    (KALIBR.replace("radtan", "none").replace(D, "[]"), PINHOLE),
    (ORB_SLAM, RADTAN),
    (ORB_SLAM.replace("p1", "k3").replace("p2", "k4") + 'Camera.type: "KannalaBrandt8"\n', FISHEYE),
    ("# Camera list\n1 OPENCV 752 480 458.5 457.25 367.75 248.875 -0.28 0.07 0.0002 1e-05\n", RADTAN),
    ("7 OPENCV_FISHEYE 752 480 458.5 457.25 367.75 248.875 -0.28 0.07 0.0002 1e-05\n", FISHEYE),
    (
        "1 SIMPLE_RADIAL 752 480 458.5 367.75 248.875 -0.1\n",
        dataclasses.replace(RADTAN, fy=458.5, distortion=(-0.1, 0, 0, 0)),
    ),
    (json.dumps({"mtx": PINHOLE.matrix.tolist(), "dist": [RADTAN.distortion]}, indent="\t"), RADTAN),
    (
        json.dumps({"width": 752, "height": 480, "intrinsic_matrix": PINHOLE.matrix.T.ravel().tolist()}),
        PINHOLE,
    ),
    ("".join(map(row, PINHOLE.matrix)), PINHOLE),
    ("".join(map(row, PINHOLE.matrix.T)), PINHOLE),
    ("".join(map(row, [*PINHOLE.matrix, RADTAN.distortion])), RADTAN),
    ("458.5 0 367.25 0\n0 457.25 248.375 0\n0 0 1 0\n0 0 0 1\n", PINHOLE),
    (row(PINHOLE.matrix), PINHOLE),
    (str(PINHOLE.matrix), PINHOLE),
    (f"{PINHOLE.matrix}\n{np.array([RADTAN.distortion])}", RADTAN),
    (LINE, PINHOLE),
    (f"name fx fy cx cy d0 d1 d2 d3 d4\nfront {LINE} -0.28 0.07 0.0002 1e-05 0", RADTAN),
    (f"# fx fy cx cy w h\n{LINE} 752 480", PINHOLE),
    (f"camera_matrix: {K}\ndist_coeff: {D}", RADTAN),
    (f"camera_matrix: {K}\nk1: -0.28\nk2: 0.07\np1: 0.0002\np2: 1e-05", RADTAN),
    (LINE.replace(" ", ", "), PINHOLE),
    (LINE.replace(" ", "\n"), PINHOLE),
    (LINE.replace(" ", ";").replace(".", ","), PINHOLE),
    ("My camera\nFX,CX,FY,CY\n458.5,367.25,457.25,248.375\n", PINHOLE),
    ("fx = 458.5\nfy = 457.25\ncx = 367.25\ncy = 248.375\n", PINHOLE),
    ("fx: 458.5, fy: 457.25, cx: 367.25, cy: 248.375", PINHOLE),
    (row("P0:", PINHOLE.matrix @ np.eye(4)[:3]), PINHOLE),
]


def read(folder, *texts, **options):
    return read_rig([save(folder / f"{k}.txt", text) for k, text in enumerate(texts)], **options)


@pytest.mark.parametrize(("text", "expected"), FORMS, ids=range(len(FORMS)))
def test_every_form_gives_the_same_camera_however_it_is_saved(tmp_path, text, expected):
    for saved in text, "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n":
        assert read(tmp_path, saved).fitted(752, 480).left == expected


def test_what_opencv_itself_writes_is_read(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "camera.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("K", PINHOLE.matrix)
    storage.write("D", np.array([RADTAN.distortion]))
    storage.release()
    rig = read_rig([tmp_path / "camera.yml"]).fitted(752, 480)
    assert rig.left == RADTAN
    assert "names no lens model" in rig.notes[0]


def test_colmaps_binary_file(tmp_path, refusal):
    data = struct.pack("<QiiQQ4d", 1, 1, 1, 752, 480, 458.5, 457.25, 367.75, 248.875)
    (tmp_path / "cameras.bin").write_bytes(data)
    assert read_rig([tmp_path / "cameras.bin"]).left == PINHOLE
    (tmp_path / "cameras.bin").write_bytes(data[:-4])
    assert "cut short" in refusal(read_rig, [tmp_path / "cameras.bin"])


def test_every_form_of_a_pair_gives_the_same_transform(tmp_path):
    T = np.linalg.inv(pose(0.11, 0.002, -0.001, (0.3, 1.0, -0.2)))
    R, t, lens = T[:3, :3], T[:3, 3:], np.array(RADTAN.distortion)
    R1, R2, P1, P2, *_ = cv2.stereoRectify(RADTAN.matrix, lens, RADTAN.matrix, lens, (752, 480), R, t)
    ros = [f"K: {K}\nD: {D}\nR: {r.tolist()}\nP: {p.tolist()}\n" for r, p in ((R1, P1), (R2, P2))]
    intrinsics, extrinsics = (
        f"%YAML:1.0\nM1: {K}\nD1: {D}\nM2: {K}\nD2: {D}\n",
        f"R: {R.tolist()}\nT: {t.tolist()}\n",
    )
    T_left_imu, second = pose(0.1, 0.2, 0.3, (0, 0, 90)), KALIBR.replace("cam0", "cam1")
    orb = [ORB_SLAM.replace("Camera.", f"Camera{n}.").removeprefix("%YAML:1.0\n") for n in "12"]
    forms = [
        [f"{KALIBR}{second}  T_cn_cnm1: {T.tolist()}\n"],
        [f"{KALIBR}  T_cam_imu: {T_left_imu.tolist()}\n{second}  T_cam_imu: {(T @ T_left_imu).tolist()}\n"],
        [
            f"%YAML:1.0\n\n{KALIBR}  T_imu_cam: {np.linalg.inv(T_left_imu).tolist()}\n"
            f"{second}  T_imu_cam: {np.linalg.inv(T @ T_left_imu).tolist()} #camera to IMU\n"
        ],
        [f"%YAML:1.0\n{text}" for text in ros],
        [intrinsics + extrinsics],
        [intrinsics, "%YAML:1.0\n" + extrinsics],
        ["".join(orb) + f"Stereo.T_c1_c2: {np.linalg.inv(T).tolist()}\n"],
        [
            ORB_SLAM
            + "".join(
                f"{side}.{line}\n"
                for side, text in zip(("LEFT", "RIGHT"), ros, strict=True)
                for line in text.splitlines()
            )
        ],
    ]
    for texts in forms:
        rig = read(tmp_path, *texts).fitted(752, 480)
        assert rig.left == rig.right == RADTAN
        np.testing.assert_allclose(rig.T_right_left, T, atol=1e-9)


def test_orb_slam_settings_give_the_baseline_and_the_depth_unit(tmp_path):
    rig = read(tmp_path, ORB_SLAM + "Camera.bf: 45.85\nDepthMapFactor: 5000.0\n")
    assert (rig.baseline, rig.depth_scale) == (pytest.approx(0.1), 5000)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text + "Viewer.KeyFrameSize: 0.05\nViewer.PointSize:2\nViewer.CameraSize: 0.08\n",
        lambda text: text.replace(": ", ":"),
        lambda text: text.replace(": ", " :").replace("458.5", "458.5#pixels"),
        lambda text: (
            text
            + 'System.SaveAtlasToFile:"C:/maps"\nTbc: !!opencv-matrix\n'
            + "  rows:1\n  cols:1\n  dt:f\n  data:[1.]\n"
        ),
    ],
)
def test_settings_are_read_as_opencv_reads_them(tmp_path, change):
    path = save(tmp_path / "settings.yaml", change(ORB_SLAM))
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    camera = read_rig([path]).left
    expected = [
        storage.getNode(f"Camera.{key}").real() for key in ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2")
    ]
    assert [*camera.intrinsics, *camera.distortion] == expected and all(expected)


def test_kittis_two_baselines(real_data):
    paths = [real_data / "kitti/sequences/00/calib.txt"]
    assert read_rig(paths).baseline == pytest.approx(0.537, abs=5e-4)
    assert read_rig(paths, colour=True).baseline == pytest.approx(0.532, abs=1e-3)


def test_a_calibration_follows_resized_images_but_not_another_shape(tmp_path, refusal):
    rig = read(tmp_path, KALIBR)
    half = rig.fitted(376, 240)
    assert half.left.intrinsics.tolist() == [229.25, 228.625, 183.375, 123.9375]
    assert "scaled to fit" in half.notes[0]
    assert "752x480 images, but these are 480x752" in refusal(rig.fitted, 480, 752)
    assert "not inside" in refusal(read(tmp_path, LINE).fitted, 188, 120)
    assert "not inside" in refusal(read(tmp_path, "0.6 0.9 0.5 0.5").fitted, 752, 480)
    assert "another image size" in read(tmp_path, LINE).fitted(1504, 960).notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has no camera"),
        (f"camera_matrix: {K}\nRadialDistortion: [0.1, 0.2]", "'radialdistortion' is not understood"),
        ("fx fy cx cy skew\n458 457 367 248 9", "'skew' is unknown"),
        ("458 457 367", "found 3 numbers"),
        ("458 457 367 248 752 480", "found 6 numbers"),
        ("458 457 367 24B", ":1: '24B'"),
        ("458 457 nan 248", "finite"),
        ("0 457 367 248", "Calibrate the camera"),
        ("458 30 367\n0 457 248\n0 0 1", "skew"),
        ("fx = 458\nfy = 457\ncx = 367", "has no 'cy'"),
        ("fx = 458\nfy = 457\ncx = 367\ncy = 248\nfx = 460", "'fx' twice"),
        ("# P\nP0: 1 0 0 0 0 1 0 0 0 0 1", ":2: found 11 numbers"),
        (KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (KALIBR.replace("radtan", "fov"), "'fov' is not supported"),
        (KALIBR.replace("458.5", "many"), "'intrinsics' must be 4 numbers"),
        (KALIBR + KALIBR.replace("cam0", "cam1"), "has no 'T_cn_cnm1'"),
        (KALIBR.replace(D, "[0.1, 0.2, 0.3]"), "3 distortion coefficients"),
        ("%YAML:1.0\ncolour: red", "has no camera"),
        ('{"focal": 458, "k1": 0.1}', "has no camera"),
        ("1 FOV 752 480 458 457 367 248 0.9", "FOV is not supported"),
        ("1 PINHOLE 752 480 458 457 367", "4 parameters, not 3"),
        ("1 PINHOLE 752 480 458 457 367 248\n2 PINHOLE 752 480 459 457 367 248", "2 different cameras"),
    ],
)
def test_a_wrong_calibration_names_its_file_and_its_fault(tmp_path, refusal, text, words):
    message = refusal(read, tmp_path, text)
    assert message.startswith(str(tmp_path / "0.txt")) and words in message


@settings(max_examples=400)
@given(st.sampled_from(FORMS), st.floats(0, 1), st.integers(0, 6), st.text('0.e-:,[]{}# \n"x', max_size=3))
def test_a_slip_of_the_hand_gives_a_camera_or_a_message(tmp_path_factory, form, share, cut, typed):
    place = int(share * len(form[0]))
    with contextlib.suppress(UserError):
        rig = read(tmp_path_factory.getbasetemp(), form[0][:place] + typed + form[0][place + cut :])
        assert np.isfinite(rig.fitted(752, 480).left.intrinsics).all()


@pytest.mark.parametrize("suffix", ["xml", "yml", "json"])
def test_what_opencv_writes_is_read_in_each_of_its_forms(tmp_path, suffix):
    def written(**entries):
        storage = cv2.FileStorage(str(path := tmp_path / f"calib.{suffix}"), cv2.FILE_STORAGE_WRITE)
        for key, value in {"time": "Mon 1 Jan", "image_width": 752, "image_height": 480, **entries}.items():
            storage.write(key, value)
        storage.release()
        return read_rig([path])

    matrix, lens = PINHOLE.matrix, np.array([RADTAN.distortion])
    assert written(Camera_Matrix=matrix, distCoeffs=lens.T).left == RADTAN
    assert written(K=matrix, D=lens, fisheye_model=1).left == FISHEYE
    pair = written(M1=matrix, D1=lens, M2=matrix, D2=0 * lens, R=np.eye(3), T=np.array([[-0.1], [0], [0]]))
    assert (pair.left, pair.right, pair.baseline) == (RADTAN, PINHOLE, 0.1)


def test_broken_xml_is_refused_with_its_line(tmp_path):
    path = save(tmp_path / "a.xml", '<!DOCTYPE a [<!ENTITY f "5">]>\n<opencv_storage>\n<fx>&f;</fx>')
    with pytest.raises(UserError, match=r"a\.xml:3: the XML is broken"):
        read_rig([path])
