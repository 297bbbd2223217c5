"""Writes bags as ROS would."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from tests.recordings.scene import CAMERA, pose, seven

START = 1_700_000_000


class Bag:
    """Collects messages. Each is logged 30 ms after its stamp, and two at a time, as by a busy recorder."""

    def __init__(self, folder, kind="mcap"):
        self.kind, self.path = kind, folder / ("a.bag" if kind == "ros1" else "a")
        self.store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.LATEST)
        if "tf2_msgs/msg/TFMessage" not in self.store.types:
            self.store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )
        self.messages = []

    def make(self, name, *fields, **named):
        return self.store.types[name.replace("/", "/msg/")](*fields, **named)

    def header(self, time, frame="camera"):
        stamp = self.make("builtin_interfaces/Time", START + int(time), round(time % 1 * 1e9))
        return self.make("std_msgs/Header", *[0] * (self.kind == "ros1"), stamp, frame)

    def add(self, topic, time, message):
        self.messages.append((START * 10**9 + round((time + 0.01) // 0.2 * 0.2e9 + 0.23e9), topic, message))

    def image(self, topic, time, pixels, encoding="mono8", frame="camera", padding=0):
        rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
        shape = *pixels.shape[:2], encoding, pixels.dtype.byteorder == ">", rows.shape[1]
        self.add(topic, time, self.make("sensor_msgs/Image", self.header(time, frame), *shape, rows.ravel()))

    def compressed(self, topic, time, format, data):
        fields = self.header(time), format, np.frombuffer(data, np.uint8)
        self.add(topic, time, self.make("sensor_msgs/CompressedImage", *fields))

    def info(
        self,
        topic,
        K=CAMERA.matrix,
        lens=(0.0,) * 5,
        x=0.0,
        *,
        P=None,
        size=(80, 60),
        frame="camera",
        model="plumb_bob",
        binning=0,
        roi=(0, 0, 0, 0, False),
    ):
        """`roi` is x, y, height, width and whether to rectify it."""
        P = CAMERA.matrix @ pose(-x)[:3] if P is None else P
        arrays = [np.ravel(a).astype(float) for a in (lens, K, np.eye(3), P)]
        region = self.make("sensor_msgs/RegionOfInterest", *roi)
        fields = self.header(0, frame), *size[::-1], model, *arrays, binning, binning, region
        self.add(topic, 0, self.make("sensor_msgs/CameraInfo", *fields))

    def imu(self, topic, time, rate, acceleration, frame="imu"):
        level, unknown = self.make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(9)
        w, a = (self.make("geometry_msgs/Vector3", *vector) for vector in (rate, acceleration))
        fields = self.header(time, frame), level, unknown, w, unknown, a, unknown
        self.add(topic, time, self.make("sensor_msgs/Imu", *fields))

    def stamped(self, time, numbers):
        parts = (
            self.make("geometry_msgs/Point", *numbers[:3]),
            self.make("geometry_msgs/Quaternion", *numbers[3:]),
        )
        return self.make(
            "geometry_msgs/PoseStamped", self.header(time), self.make("geometry_msgs/Pose", *parts)
        )

    def transform(self, T):
        parts = (
            self.make("geometry_msgs/Vector3", *T[:3, 3]),
            self.make("geometry_msgs/Quaternion", *seven(T)[3:]),
        )
        return self.make("geometry_msgs/Transform", *parts)

    def link(self, topic, time, parent, child, T):
        fields = self.header(time, parent), child, self.transform(T)
        self.add(
            topic,
            time,
            self.make("tf2_msgs/TFMessage", [self.make("geometry_msgs/TransformStamped", *fields)]),
        )

    def write(self, after_images=b""):
        if self.kind == "ros1":
            writer, serialise = rosbag1.Writer(self.path), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[self.kind.upper()]
            writer, serialise = (
                rosbag2.Writer(self.path, version=9, storage_plugin=plugin),
                self.store.serialize_cdr,
            )
        connections = {}
        with writer:
            for logged, topic, message in sorted(self.messages, key=lambda entry: entry[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                extra = after_images * message.__msgtype__.endswith("/Image")
                writer.write(
                    connections[topic], logged, bytes(serialise(message, message.__msgtype__)) + extra
                )
        return self.path
