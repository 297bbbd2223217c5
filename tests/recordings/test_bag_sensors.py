"""Bags as real drivers and converters write them."""

import dataclasses
import struct

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jvo.geometry.camera import Camera
from jvo.recordings import open_recording
from jvo.recordings.bags import read_bag_trajectory
from jvo.recordings.bags.registration import Registration
from tests.recordings.bag_writer import Bag
from tests.recordings.scene import CAMERA, flat, median_depth, pose

WIDE = Camera(fx=0.55 * CAMERA.fx, fy=0.55 * CAMERA.fy, cx=33, cy=23, width=64, height=48)
T_COLOUR_DEPTH = pose(0.1, 0.01, 0.02, (1, 2, 0))
NO_P = np.zeros((3, 4))
MILLIMETRES = flat(2000, dtype=np.uint16)
COLOUR, DEPTH = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"


def seen_depth(camera, T_world_camera=np.eye(4)):  # noqa: B008
    """A wall at z = 3 m, whose right half a board at 1 m hides."""
    rays, origin = camera.rays() @ T_world_camera[:3, :3].T, T_world_camera[:3, 3]
    to_board, to_wall = ((z - origin[2]) / rays[..., 2] for z in (1, 3))
    return np.where(origin[0] + to_board * rays[..., 0] > 0, to_board, to_wall)


def assert_registered(depth, camera=CAMERA):
    """The board's edge may be off by one of the depth sensor's pixels, and it shades 4 more of the wall."""
    from_edge = np.abs(np.arange(camera.width) - camera.cx)
    wrong = (depth > 0) & (np.abs(depth - seen_depth(camera)) > 0.002)
    assert from_edge[wrong.any(axis=0)].max(initial=0) <= 2
    assert 0 < from_edge[(depth == 0).any(axis=0)].max() <= 5


def recorder_bag(folder, *, units=0.00025, without=()):
    bag, T_depth_reference = Bag(folder, "ros1"), pose(0.03, 0, 0, (0, 0, 5))
    stored = (seen_depth(WIDE, T_COLOUR_DEPTH) / units).round().astype(np.uint16)
    bag.image(f"{COLOUR}/image/data", 0, flat(9), frame="0")
    bag.image(f"{DEPTH}/image/data", 0, stored, "mono16", frame="0")
    for stream, camera, T in (COLOUR, CAMERA, T_COLOUR_DEPTH), (DEPTH, WIDE, np.eye(4)):
        size, model = (camera.width, camera.height), "Inverse Brown Conrady"
        bag.info(f"{stream}/info/camera_info", camera.matrix, P=NO_P, size=size, frame="0", model=model)
        bag.add(f"{stream}/tf/0", 0, bag.transform(T @ T_depth_reference))
    bag.add("/device_0/sensor_0/option/Depth_Units/value", 0, bag.make("std_msgs/Float32", units))
    bag.messages = [entry for entry in bag.messages if not entry[1].endswith(without)]
    return bag


@pytest.mark.parametrize("after_images", [b"", struct.pack("<f", 0.00025)])
def test_the_realsense_recorders_depth_is_registered_in_its_own_unit(tmp_path, after_images):
    recording = open_recording(recorder_bag(tmp_path).write(after_images))
    assert recording.camera == CAMERA
    assert_registered(recording.frame(0).depth)


@pytest.mark.parametrize(
    ("without", "needs"),
    [("tf/0", "a fixed transform"), ("Depth_0/info/camera_info", f"a camera_info for {DEPTH}/image/data")],
)
def test_depth_that_cannot_be_registered_is_left_out_with_the_reason(tmp_path, without, needs):
    recording = open_recording(recorder_bag(tmp_path, without=without).write())
    assert (recording.has_depth, recording.camera) == (False, CAMERA)
    assert f"needs {needs}" in recording.notes[1]


@pytest.mark.parametrize("tree", ["/tf_static", "/tf", "/robot/tf_static"])
def test_a_drivers_depth_is_registered_through_the_tree_and_no_other_devices_is_taken(tmp_path, tree):
    bag, T_base_colour = Bag(tmp_path), pose(1, 2, 3, (10, 20, 30))
    bag.image("/robot/front/color/image_raw", 0, flat(9), frame="colour")
    bag.info("/robot/front/color/camera_info", frame="colour")
    bag.link(tree, 0, "base", "colour", T_base_colour)
    metres = seen_depth(WIDE, T_COLOUR_DEPTH).astype(np.float32)
    for name, T in ("front", T_COLOUR_DEPTH), ("rear", pose(0, 0, -0.1, (0, 180, 0))):
        bag.image(f"/robot/{name}/depth/image_rect_raw", 0, metres, "32FC1", frame=name)
        bag.info(f"/robot/{name}/depth/camera_info", WIDE.matrix, P=NO_P, size=(64, 48), frame=name)
        bag.link(tree, 0, "base", name, T_base_colour @ T)
    bag.link("/other/tf_static", 0, "colour", "front", np.eye(4))
    assert_registered(open_recording(bag.write()).frame(0).depth)


def test_registration_follows_a_distorted_lens_and_hides_what_is_behind():
    camera = dataclasses.replace(CAMERA, model="radtan", distortion=(0.15, -0.2, 0, 0))
    assert_registered(Registration(WIDE, camera, T_COLOUR_DEPTH)(seen_depth(WIDE, T_COLOUR_DEPTH)), camera)


@pytest.mark.parametrize(
    ("topic", "encoding", "dtype"),
    [
        ("/zed/confidence/confidence_map", "32FC1", np.float32),
        ("/zed/depth/confidence_map", "32FC1", np.float32),
        ("/zed/depth/disparity", "32FC1", np.float32),
        ("/zed/depth/ConfidenceMap", "32FC1", np.float32),
        ("/zed/depth/quality", "32FC1", np.float32),
        ("/zed/depth_std", "32FC1", np.float32),
        ("/zed/inverse_depth", "32FC1", np.float32),
        ("/zed/depth/reflectivity", "mono16", np.uint16),
        ("/zed/score", "32FC1", np.float32),
        ("/zed/depth/confidence", "mono8", np.uint8),
        ("/zed/depth/image_drawn", "mono8", np.uint8),
    ],
)
def test_other_measures_are_neither_depth_nor_a_camera(tmp_path, topic, encoding, dtype):
    bag = Bag(tmp_path)
    bag.image("/zed/left/image_rect_color", 0, flat(9))
    bag.image(topic, 0, flat(50, dtype=dtype), encoding)
    recording = open_recording(bag.write())
    assert (recording.has_depth, recording.frame(0).image.max()) == (False, 9)


@pytest.mark.parametrize(
    ("images", "depth", "frames", "zoom", "is_taken"),
    [
        (f"{COLOUR}/image", f"{DEPTH}/image", ("0", "0"), 1, False),
        ("/a/color/image", "/a/depth/image", ("", ""), 1.01, False),
        ("/a/color/image", "/a/depth/image", ("", ""), 1, True),
        ("/a/color/image", "/a/aligned_depth_to_color/image_raw", ("colour", "aligned"), 1, True),
        ("/a/color/image", "/b/aligned_depth_to_color/image_raw", ("colour", "aligned"), 1, False),
    ],
)
def test_a_like_lens_does_not_make_depth_registered(tmp_path, images, depth, frames, zoom, is_taken):
    bag = Bag(tmp_path)
    bag.image(images, 0, flat(9), frame=frames[0])
    bag.image(depth, 0, MILLIMETRES, "16UC1", frame=frames[1])
    for topic, frame, K in zip(
        (images, depth), frames, (CAMERA.matrix, CAMERA.matrix * [zoom, zoom, 1]), strict=True
    ):
        bag.info(f"{topic.rpartition('/')[0]}/camera_info", K, P=NO_P, frame=frame)
    assert open_recording(bag.write()).has_depth == is_taken


def test_rectified_depth_beside_raw_images_is_not_undistorted_twice(tmp_path):
    bag, lens = Bag(tmp_path), (-0.3, 0.05, 0, 0, 0)
    bag.image("/rgb/image_raw", 0, flat(9))
    bag.image("/depth/image_rect", 0, 3 + CAMERA.rays()[..., 0].astype(np.float32), "32FC1")
    for name in "rgb", "depth":
        bag.info(f"/{name}/camera_info", lens=lens)
    recording = open_recording(bag.write())
    depth, expected = recording.frame(0).depth, 3 + recording.camera.rays()[..., 0]
    assert np.abs(depth - expected)[depth > 0].max() < 3 / CAMERA.fx and (depth > 0).mean() > 0.7


def test_a_depth_cameras_infrared_is_a_picture(tmp_path):
    bag = Bag(tmp_path)
    bag.image("/depth_camera/ir/image_raw", 0, flat(100, dtype=np.uint16), "mono16")
    bag.image("/depth_camera/depth/image_raw", 0, MILLIMETRES, "16UC1")
    assert median_depth(open_recording(bag.write())) == pytest.approx(2)


def test_two_depth_topics_that_fit_are_both_named(tmp_path, jvo):
    bag = Bag(tmp_path)
    bag.image("/image", 0, flat(9))
    for topic in "/depth/raw", "/depth/filtered":
        bag.image(topic, 0, MILLIMETRES, "16UC1")
    bag.compressed("/depth/raw/compressed", 0, "16UC1; png compressed ", cv2.imencode(".png", MILLIMETRES)[1])
    status, _, error = jvo("track", bag.write(), "--out", tmp_path / "out")
    assert status == 2 and "--depth-topic: /depth/filtered, /depth/raw." in error
    status, out, _ = jvo("info", bag.path)
    assert status == 0 and "/depth/raw: 1 Image, depth, 16uc1, 80x60" in out and "--depth-topic" in out


@pytest.mark.parametrize(
    ("names", "size"),
    [
        (("/kitti/camera_color_left", "/kitti/camera_color_right"), (1242, 375)),
        (("/kitti/camera_color_left", "/kitti/camera_color_right"), (375, 1242)),
        (("/renamed/left", "/renamed/right"), (1242, 375)),
    ],
)
def test_kitti2bags_rectified_frames_are_used_as_they_are(tmp_path, names, size):
    bag, pixels = Bag(tmp_path, "ros1"), np.random.default_rng(0).integers(0, 255, (375, 1242), np.uint8)
    K = [[959.791, 0, 696.0217], [0, 956.9251, 224.1806], [0, 0, 1]]  # Camera 2 on 2011-09-26.
    offsets = (44.85728, 0.2163791, 0.002745884), (-339.5242, 2.199936, 0.002729905)
    for name, offset in zip(names, offsets, strict=True):
        P = np.column_stack([[[721.5377, 0, 609.5593], [0, 721.5377, 172.854], [0, 0, 1]], offset])
        bag.image(f"{name}/image_raw", 0, pixels, frame=name)
        bag.info(f"{name}/camera_info", K, (-0.369, 0.197, 0, 0, -0.068), P=P, size=size, frame=name)
    recording = open_recording(bag.write())
    assert_allclose(recording.camera.intrinsics, [721.5377, 721.5377, 609.5593, 172.854])
    assert recording.baseline == pytest.approx(0.5327, abs=1e-4)
    assert_array_equal(recording.frame(0).image[..., 0], pixels)
    assert_array_equal(recording.frame(0).right[..., 0], pixels)


K = np.array([[200.0, 0, 159.5], [0, 210, 119.5], [0, 0, 1]])
P = np.array([[180.0, 0, 150.5, 0], [0, 180, 110.5, 0], [0, 0, 1, 0]])


@pytest.mark.parametrize(
    ("topic", "info", "intrinsics"),
    [
        ("image_raw", {"K": 0 * K, "P": P / [[4], [4], [1]], "size": (80, 60)}, (45, 45, 37.625, 27.625)),
        (
            "image_rect",
            {"K": CAMERA.matrix, "P": NO_P, "size": (80, 60), "lens": [0.2] * 5},
            CAMERA.intrinsics,
        ),
        ("image_raw", {"binning": 4}, (50, 52.5, 39.5, 29.5)),
        ("image_raw", {"roi": (100, 80, 60, 80, False)}, (200, 210, 59.5, 39.5)),
        ("image_raw", {"roi": (0, 0, 60, 80, False)}, (200, 210, 159.5, 119.5)),
        ("image_raw", {"roi": (100, 80, 120, 160, False), "binning": 2}, (100, 105, 29.5, 19.5)),
        ("image_rect", {"roi": (100, 80, 60, 80, False)}, (180, 180, 50.5, 30.5)),
        # The corner (100, 80) is rectified to (96.95, 76.64).
        ("image_rect", {"roi": (100, 80, 60, 80, True)}, (180, 180, 53.5, 33.5)),
        (
            "image_raw",
            {"K": CAMERA.matrix, "size": (80, 60), "roi": (9, 9, 60, 80, False)},
            CAMERA.intrinsics,
        ),
    ],
)
def test_camera_info_is_read_as_its_definition_says(tmp_path, topic, info, intrinsics):
    bag = Bag(tmp_path)
    bag.image(f"/camera/{topic}", 0, flat(0))
    bag.info("/camera/camera_info", **{"K": K, "P": P, "size": (320, 240)} | info)
    recording = open_recording(bag.write())
    assert_allclose(recording.camera.intrinsics, intrinsics)
    assert len(recording.notes) == 1


def test_a_calibration_elsewhere_is_found_by_its_frame(tmp_path, refusal):
    bag = Bag(tmp_path)
    for name in "ab":
        bag.image(f"/images/{name}", 0, flat(0), frame=name)
    bag.info("/calibration/first", frame="a")
    for topic in "/calibration/second", "/calibration/third":
        bag.info(topic, 1.1 * CAMERA.matrix, frame="b")
    assert open_recording(bag.write(), image_topic="/images/a").camera == CAMERA
    assert "second and /calibration/third both fit" in refusal(
        open_recording, bag.path, image_topic="/images/b"
    )


@pytest.mark.parametrize(("names", "x"), [(("/port", "/starboard"), 0.12), (("/left", "/right"), 0.0)])
def test_a_pair_is_found_by_its_projections_or_measured_by_the_tree(tmp_path, names, x):
    bag = Bag(tmp_path)
    for level, name in enumerate(names):
        bag.image(f"{name}/image_rect", 0, flat(level), frame=name)
        bag.info(f"{name}/camera_info", x=x * level, frame=name)
    bag.link("/tf_static", 0, *names, pose(0.12 - x))
    recording = open_recording(bag.write())
    assert (recording.baseline, recording.frame(0).right.max()) == (pytest.approx(0.12), 1)


def test_each_namespace_has_its_own_tree(tmp_path, refusal):
    bag = Bag(tmp_path)
    for namespace, y in ("", 1), ("/robot2", 2):
        bag.link(f"{namespace}/tf_static", 0, "base", "camera", pose(0, y))
        for k in range(3):
            bag.link(f"{namespace}/tf", k + y / 10, "map", "base", pose(k * y))
    path = bag.write()
    for tree, y in ("/tf", 1), ("robot2/tf", 2):
        expected = np.array([[k * y, y, 0] for k in range(3)])
        assert_allclose(read_bag_trajectory(path, f"{tree}:map.camera").positions, expected)
        assert_allclose(read_bag_trajectory(path, f"{tree}:camera.map").positions, -expected)
    assert "/robot2/tf:PARENT.CHILD, /tf:PARENT.CHILD" in refusal(read_bag_trajectory, path)


@pytest.mark.parametrize(
    ("format", "tile"),
    [
        ("bayer_rggb8; png compressed ", [[200, 100], [100, 30]]),
        ("bayer_gbrg8; jpeg compressed bayer_gbrg8", [[100, 30], [200, 100]]),
        ("bayer_bggr8; jpeg compressed bgr8", [[[30, 100, 200]] * 2] * 2),  # Demosaiced already.
    ],
)
def test_compressed_bayer_frames_are_demosaiced(tmp_path, format, tile):
    bag, tile = Bag(tmp_path), np.uint8(tile)
    pixels = np.tile(tile, (30, 40, 1)[: tile.ndim])
    suffix, options = (".png", []) if "png" in format else (".jpg", [cv2.IMWRITE_JPEG_QUALITY, 100])
    bag.compressed("/image/compressed", 0, format, cv2.imencode(suffix, pixels, options)[1])
    assert_allclose(open_recording(bag.write()).frame(0).image, np.full((60, 80, 3), (200, 100, 30)), atol=3)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("raw", "/spot/camera/hand_color/image: 1 Image, pictures, rgb8, 640x480"),
        ("compressed", "Choose with --image-topic"),
        ("compressedDepth", "depth, 16uc1; compresseddepth, 424x240"),
    ],
)
def test_a_real_robots_bags_are_described_with_no_flags(jvo, real_data, name, said):
    status, out, _ = jvo("info", real_data / f"bags/{name}.bag")
    assert status == 0 and said in out
