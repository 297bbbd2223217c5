import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from jvo.recordings import open_recording
from jvo.recordings.bags import read_bag_trajectory
from jvo.recordings.kinds import is_bag
from tests.recordings.bag_writer import START, Bag
from tests.recordings.scene import CAMERA, flat, levels, median_depth, pose, seven, walk


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bag_opens_with_no_flags(tmp_path, kind):
    bag = Bag(tmp_path, kind)
    for k in range(24):
        bag.image("/zed/left/image_rect", k / 10, flat(k))
        bag.image("/zed/depth/depth_registered", k / 10 + 0.005, flat(2000 + k, dtype=np.uint16), "16UC1")
        bag.add("/mocap", k / 10, bag.stamped(k / 10, seven(pose(k))))
        if k != 3:
            bag.image("/zed/right/image_rect", k / 10, flat(100 + k))
    for side, x in ("left", 0.0), ("right", 0.12):
        bag.info(
            f"/zed/{side}/camera_info", 1.1 * CAMERA.matrix, (-0.2, 0.1, 0, 0, 0), x
        )  # Of the raw images.
    path, kept = bag.write(), np.delete(np.arange(24), 3)
    for opened in [path] if kind == "ros1" else [path, *path.glob("a*")]:
        assert is_bag(opened)
        recording = open_recording(opened, truth_topic="mocap")
        assert (recording.camera, recording.baseline) == (CAMERA, pytest.approx(0.12))
        assert levels(recording) == kept.tolist()
    np.testing.assert_allclose(recording.stamps - START, kept / 10, atol=1e-6)
    np.testing.assert_allclose(recording.true_poses()[0][:, 0, 3], kept)
    order = np.random.default_rng(0).permutation(23)
    with ThreadPoolExecutor(3) as pool:
        found = [
            (f.image[0, 0, 0], f.right[0, 0, 0] - 100, 1000 * f.depth[0, 0] - 2000)
            for f in pool.map(recording.frame, order)
        ]
    np.testing.assert_allclose(found, np.tile(kept[order, None], 3), atol=1e-3)


def test_encodings_all_give_the_same_colour(tmp_path):
    rgb = np.full((60, 80, 3), (200, 100, 30), np.uint8)
    bag = Bag(tmp_path)
    raw = {
        "rgb8": rgb,
        "bgr8": rgb[..., ::-1].copy(),
        "bgra8": cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA),
        "rgb16": (rgb * np.uint16(257)).astype(">u2"),
        "bayer_rggb8": np.tile(np.uint8([[200, 100], [100, 30]]), (30, 40)),
        "bayer_gbrg8": np.tile(np.uint8([[100, 30], [200, 100]]), (30, 40)),
        "yuv422": np.tile(np.uint8([[83, 121], [177, 121]]), (60, 40, 1)),
    }
    for k, (encoding, pixels) in enumerate(raw.items()):
        bag.image("/image", k, pixels, encoding, padding=2 * k)
    for k, suffix in enumerate([".png", ".jpg"]):
        bag.compressed(
            "/other/compressed",
            k,
            f"rgb8; {suffix[1:]} compressed bgr8",
            cv2.imencode(suffix, raw["bgr8"])[1],
        )
    path = bag.write()
    for topic in "/image", "/other/compressed":
        for frame in open_recording(path, image_topic=topic).frames():
            np.testing.assert_allclose(frame.image, rgb, atol=3)


def test_depth_is_metres_in_each_transport(tmp_path):
    bag = Bag(tmp_path)
    bag.image("/image", 0, flat(0))
    bag.image("/float", 0, flat(2, dtype=np.float32), "32FC1")
    bag.image("/big_endian", 0, flat(2000, dtype=">u2"), "16UC1")
    for topic, encoding, level in ("/packed", "16UC1", 2000), ("/quantised", "32FC1", 10100 / 2 - 1009):
        data = (
            struct.pack("<iff", 0, 10100, -1009)
            + cv2.imencode(".png", flat(level, dtype=np.uint16))[1].tobytes()
        )
        bag.compressed(topic, 0, f"{encoding}; compressedDepth png", data)
    path = bag.write()
    for topic in "/float", "/big_endian", "/packed", "/quantised":
        assert median_depth(open_recording(path, image_topic="/image", depth_topic=topic)) == pytest.approx(2)


def test_several_cameras_need_a_choice_and_unregistered_depth_is_not_taken(tmp_path, refusal):
    bag = Bag(tmp_path)
    for level, name in enumerate(["color", "infra1", "infra2"]):
        bag.image(f"/camera/{name}/image_raw", 0, flat(level), frame=name)
    bag.image("/camera/depth/image_raw", 0, flat(2000, dtype=np.uint16), "16UC1", frame="infra1")
    bag.info("/camera/color/camera_info", lens=(-0.2, 0.1, 0, 0, 0))
    bag.info("/camera/infra1/camera_info", K=np.zeros((3, 3)), P=np.zeros((3, 4)))
    path = bag.write()
    assert "--image-topic: /camera/color/image_raw, /camera/infra1/image_raw." in refusal(
        open_recording, path
    )
    assert "Did you mean '/camera/color/image_raw'" in refusal(
        open_recording, path, image_topic="/camera/color"
    )
    colour = open_recording(path, image_topic="/camera/color/image_raw")
    assert (colour.has_depth, colour.has_right) == (False, False)
    assert "--depth-topic" in colour.notes[1] and "undistorted" in colour.notes[2]
    infrared = open_recording(path, image_topic="/camera/infra1/image_raw")
    assert (infrared.has_depth, infrared.has_right, infrared.camera) == (True, True, None)
    alone = open_recording(
        path, image_topic="/camera/infra1/image_raw", depth_topic="none", right_topic="none"
    )
    assert (alone.has_depth, alone.has_right) == (False, False)
    chosen = open_recording(
        path, image_topic="/camera/infra2/image_raw", right_topic="/camera/infra1/image_raw"
    )
    assert chosen.frame(0).right[0, 0, 0] == 1


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
def test_poses_from_each_kind_of_topic(tmp_path, refusal, kind):
    bag, T_body_camera = Bag(tmp_path, kind), pose(0.1, 0, 0.3, (90, 0, 0))
    stamped = [bag.stamped(k, seven(T)) for k, T in enumerate(walk())]
    still = bag.make("geometry_msgs/Twist", *[bag.make("geometry_msgs/Vector3", 0, 0, 0)] * 2)
    for k, message in enumerate(stamped):
        bag.add("/pose", k, message)
        bag.add("/path", k, bag.make("nav_msgs/Path", message.header, stamped[: k + 1]))
        uncertain = bag.make("geometry_msgs/PoseWithCovariance", message.pose, np.zeros(36))
        twist = bag.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        bag.add("/odom", k, bag.make("nav_msgs/Odometry", message.header, "body", uncertain, twist))
        bag.link("/tf", k, "odom", "body", np.linalg.inv(pose(k)) @ walk()[k] @ np.linalg.inv(T_body_camera))
    for k in 0, 2:
        bag.link("/tf", k, "/map", "/odom", pose(k))
    bag.link("/tf_static", 0, "body", "camera", T_body_camera)
    bag.add("/pose", 3, bag.stamped(3, np.zeros(7)))
    path = bag.write()
    for topic in "/pose", "/path", "/odom", "/tf:map.camera":
        trajectory = read_bag_trajectory(path, topic)
        np.testing.assert_allclose(trajectory.T_world_camera, walk(), atol=1e-12)
        assert (trajectory.stamps - START).tolist() == [0, 1, 2]
    assert "/odom, /path, /pose, /tf:PARENT.CHILD" in refusal(read_bag_trajectory, path)
    assert "body.camera" in refusal(read_bag_trajectory, path, "/tf:map.lidar")
    assert "has no images" in refusal(open_recording, path)


def test_the_only_pose_topic_needs_no_name(tmp_path, jvo):
    bag = Bag(tmp_path, "ros1")
    for k, T in enumerate(walk()):
        bag.add("/pose", k, bag.stamped(k, seven(T)))
    assert len(read_bag_trajectory(bag.write())) == 3
    status, out, _ = jvo("info", bag.path)
    assert status == 0 and "the topic /pose" in out


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bag_cut_short_is_named(tmp_path, refusal, kind):
    bag = Bag(tmp_path, kind)
    bag.image("/image", 0, flat(0))
    file = bag.write() if kind == "ros1" else next(bag.write().glob("a*"))
    file.write_bytes(file.read_bytes()[:5000])
    assert refusal(open_recording, bag.path).startswith(f"{bag.path}: cannot be read as a bag")


def test_without_the_extra_it_says_how_to_install_it(tmp_path, refusal, monkeypatch):
    (tmp_path / "a.bag").touch()
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    assert "Run: pip install 'rosbags>=" in refusal(open_recording, tmp_path / "a.bag")
