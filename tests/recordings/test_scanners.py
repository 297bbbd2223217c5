"""Recordings of hand-held depth scanners, written here from their makers' descriptions."""

import shutil

import numpy as np
import pytest

from jvo.geometry.camera import Camera
from jvo.recordings import open_recording
from tests.recordings.scene import CAMERA, flat, pose, row, save, seven, view, walk, warp_errors
from tests.recordings.test_video import write_video

SCANNET_COLOUR = Camera(fx=1170.19, fy=1170.19, cx=647.75, cy=483.75, width=1296, height=968)
SCANNET_DEPTH = Camera(fx=571.0, fy=571.0, cx=315.0, cy=243.0, width=640, height=480)


def millimetres(camera, T):
    return (1000 * view(camera, T)[1]).round().astype(np.uint16)


def lines(matrix, separator=" "):
    return "".join(row(line, separator=separator) for line in matrix)


def write_scannet(folder):
    """Its exporter was asked for smaller images, and wrote the sensors' intrinsics all the same."""
    for k, T in enumerate(walk(4)):
        save(folder / f"color/{5 * k}.png", view(SCANNET_COLOUR.resized(width=160, height=120), T)[0])
        save(folder / f"depth/{5 * k}.png", millimetres(SCANNET_DEPTH.resized(width=80, height=60), T))
        save(folder / f"pose/{5 * k}.txt", lines(T if k else np.full((4, 4), -np.inf)))
    for name, camera in ("color", SCANNET_COLOUR), ("depth", SCANNET_DEPTH):
        K = np.eye(4)
        K[:3, :3] = camera.matrix
        save(folder / f"intrinsic/intrinsic_{name}.txt", lines(K))
    return folder


def write_stray_scanner(folder, posed=True):
    odometry = "timestamp, frame, x, y, z, qx, qy, qz, qw, fx, fy, cx, cy, "
    odometry += "distortion_center_x, distortion_center_y\n"
    for k, T in enumerate(walk(4)):
        save(folder / f"depth/{k:06d}.png", millimetres(CAMERA.resized(width=40, height=30), T))
        save(folder / f"confidence/{k:06d}.png", np.pad(flat(2, 40, 29), ((1, 0), (0, 0))))
        values = seven(T) if posed else [np.nan] * 7
        odometry += row(
            5000.25 + k / 60, f"{k:06d}", values, 60 + (k == 3), 62, 39, 30.5, "", "", separator=", "
        )
    save(folder / "odometry.csv", odometry)
    save(folder / "camera_matrix.csv", "61, 0.0, 39\n0.0, 62, 30.5\n0.0, 0.0, 1.0")
    write_video(folder / "rgb.mp4", rotation=-90, images=[view(CAMERA, T)[0] for T in walk(4)])
    return folder


def write_posed_folder(folder, poses="rows"):
    for k, T in enumerate(walk(4)):
        save(folder / f"images/{k + 3:05d}.png", view(CAMERA, T)[0])
        save(folder / f"depth/{k + 3:05d}.png", millimetres(CAMERA, T))
    matrices = [np.full((4, 4), -np.inf), *walk(4)[1:]]
    save(folder / "K.txt", lines(CAMERA.matrix))
    if poses == "files":
        for k, T in enumerate(matrices):
            save(folder / f"poses/{k + 3:05d}.txt", lines(T))
    else:
        save(folder / "poses.txt", "".join(map(row if poses == "rows" else lines, matrices)))
    return folder


@pytest.mark.parametrize(
    ("layout", "write"),
    [
        ("ScanNet", write_scannet),
        ("Stray Scanner", write_stray_scanner),
        *(
            ("folder of images", lambda f, p=p: write_posed_folder(f, p))
            for p in ("rows", "stacked", "files")
        ),
    ],
)
def test_true_motion_and_depth_warp_one_frame_into_the_next(tmp_path, layout, write):
    recording = open_recording(write(tmp_path))
    T, valid = recording.true_poses()
    before, after = warp_errors(recording, 2, 3)
    assert (recording.layout, valid.tolist()) == (layout, [layout == "Stray Scanner", True, True, True])
    assert after < 2.5 < 10 < before  # The video is lossy.
    np.testing.assert_allclose(T[1:], walk(4)[1:], atol=1e-12)
    depth = recording.frame(3).depth
    np.testing.assert_allclose(depth[depth > 0], view(recording.camera, T[3])[1][depth > 0], atol=0.004)


def test_scannets_depth_goes_through_both_cameras(tmp_path):
    stored = flat(3000, 640, 480, np.uint16)
    stored[100:, 500:] = 1000
    save(write_scannet(tmp_path) / "depth/0.png", stored)
    save(tmp_path / "color/0.png", flat(0, 1296, 968))
    recording = open_recording(tmp_path)
    corner = np.argwhere(np.isclose(recording.frame(0).depth, 1)).min(axis=0)[::-1]
    assert recording.camera == SCANNET_COLOUR
    np.testing.assert_allclose(
        corner, SCANNET_COLOUR.project([499.5 - 315, 99.5 - 243, 571]) + 0.5, atol=0.51
    )


def test_a_damaged_pose_file_is_named_and_the_others_count(tmp_path):
    save(write_scannet(tmp_path) / "pose/15.txt", "1 0 0 0\n0 1")
    recording = open_recording(tmp_path)
    assert recording.true_poses()[1].tolist() == [False, True, True, False]
    assert str(tmp_path / "pose/15.txt") in recording.notes[0] and "2 of the" in recording.notes[1]


def test_stray_scanner_has_its_own_clock_and_drops_unsure_depth(tmp_path, jvo):
    recording = open_recording(write_stray_scanner(tmp_path / "scan"))
    np.testing.assert_allclose(recording.stamps, 5000.25 + np.arange(4) / 60, rtol=0, atol=1e-9)
    assert recording.camera == CAMERA and recording.timed
    assert (recording.frame(0).depth > 0).all(axis=1).tolist() == [False] * 2 + [True] * 58
    status, out, _ = jvo("eval", tmp_path / "scan", tmp_path / "scan/odometry.csv", "--json")
    assert status == 0 and '"pairs": 4' in out


def test_stray_scanner_on_a_phone_with_no_lidar(tmp_path):
    write_stray_scanner(tmp_path, posed=False)
    shutil.rmtree(tmp_path / "depth")
    (tmp_path / "depth").mkdir()
    recording = open_recording(tmp_path)
    assert (recording.camera, recording.has_depth, recording.truth) == (CAMERA, False, None)
    assert recording.stamps[0] == 5000.25
    save(tmp_path / "odometry.csv", row(seven(pose()), separator=", ") * 4)  # The app's first format.
    assert (open_recording(tmp_path).camera.fx, open_recording(tmp_path).truth) == (61, None)
