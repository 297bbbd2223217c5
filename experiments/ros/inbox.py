"""The messages that wait for the tracker: only the newest frame, but every sample of the IMU."""

import argparse
import collections
import itertools
import threading
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from jvo.geometry.host import invert
from jvo.recordings.bags.bag import stamp_seconds
from jvo.recordings.bags.transforms import transform_matrix

STATIC = "/tf_static"
_MOST_IMAGES = 10  # One sensor's images may come this many frames before the other's.
_MOST_SAMPLES = 10_000
# From an image to its partner. Depth is often triggered apart, up to half a frame away.
_MAX_DEPTH_GAP_SECONDS, _MAX_STEREO_GAP_SECONDS = 0.017, 0.005


class Topics(NamedTuple):
    """Each image topic has its `camera_info` beside it."""

    image: str
    depth: str | None = None
    right: str | None = None
    imu: str | None = None
    link: str = "camera_link"

    @staticmethod
    def add_flags(parser: argparse.ArgumentParser) -> None:
        second = parser.add_mutually_exclusive_group()
        parser.add_argument("--image", required=True, metavar="TOPIC", help="the images, or the left ones")
        second.add_argument("--depth", metavar="TOPIC", help="depth that is registered to the images")
        second.add_argument("--right", metavar="TOPIC", help="the right images")
        parser.add_argument("--imu", metavar="TOPIC", help="angular velocity and acceleration in one topic")
        parser.add_argument("--link", default="camera_link", metavar="FRAME", help="the frame to publish")

    @classmethod
    def from_flags(cls, parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> Self:
        if not (arguments.depth or arguments.right or arguments.imu):
            parser.error("ROS wants metres, which one camera cannot measure. Give --depth, --right or --imu.")
        return cls(*(getattr(arguments, name) for name in cls._fields))

    def images(self) -> list[str]:
        return [topic for topic in (self.image, self.depth, self.right) if topic]

    def cameras(self) -> list[str]:
        return [topic for topic in (self.image, self.right) if topic]

    def kinds(self) -> dict[str, str]:
        """The type of message on each topic that is to be subscribed to."""
        kinds = {topic: "CompressedImage" if _is_compressed(topic) else "Image" for topic in self.images()}
        kinds |= {info_topic(topic): "CameraInfo" for topic in self.cameras()}
        kinds |= {self.imu: "Imu"} if self.imu else {}
        return {topic: f"sensor_msgs/msg/{kind}" for topic, kind in kinds.items()} | {
            STATIC: "tf2_msgs/msg/TFMessage"
        }


class Delivery(NamedTuple):
    stamp: float
    images: list[Any]  # The image, and its depth or right image if there is such a topic.
    imu_rows: Float[np.ndarray, "samples 7"]


class Inbox:
    """One thread may `receive` while another takes."""

    def __init__(self, topics: Topics) -> None:
        self._topics, self._changed = topics, threading.Condition()
        self._images = {topic: collections.deque(maxlen=_MOST_IMAGES) for topic in topics.images()}
        self._imu_rows: collections.deque[tuple[float, ...]] = collections.deque(maxlen=_MOST_SAMPLES)
        self._parents: dict[str, tuple[str, Float[np.ndarray, "4 4"]]] = {}  # With `T_parent_child`.
        self.latest: dict[str, Any] = {}  # The last message on each topic.

    def receive(self, topic: str, message: Any) -> None:
        with self._changed:
            self.latest[topic] = message
            if topic in self._images:
                self._images[topic].append(message)
                self._changed.notify()
            elif topic == self._topics.imu:
                w, a = message.angular_velocity, message.linear_acceleration
                if np.isfinite(row := (_stamp(message), w.x, w.y, w.z, a.x, a.y, a.z)).all():
                    self._imu_rows.append(row)
            elif topic == STATIC:
                for link in message.transforms:
                    if (T_parent_child := transform_matrix(link.transform)) is not None:
                        self._parents[link.child_frame_id.strip("/")] = frame_of(link), T_parent_child

    def take(self, timeout_seconds: float) -> Delivery | None:
        """The newest whole frame, with the IMU's samples since the last one. Older frames are dropped."""
        with self._changed:
            if not (images := self._changed.wait_for(self._newest_frame, timeout_seconds)):
                return None
            for waiting, taken in zip(self._images.values(), images, strict=True):
                while waiting.popleft() is not taken:
                    pass
            rows = np.reshape(self._imu_rows, (-1, 7))
            self._imu_rows.clear()
        return Delivery(_stamp(images[0]), images, rows)

    def silent_topics(self) -> list[str]:
        return [topic for topic in self._topics.kinds() if topic != STATIC and topic not in self.latest]

    def fixed(self, a: str, b: str) -> Float[np.ndarray, "4 4"] | None:
        """`T_a_b`, if static transforms join the two frames. One name for both is only a placeholder."""
        (root_a, T_root_a), (root_b, T_root_b) = self._from_root(a), self._from_root(b)
        return invert(T_root_a) @ T_root_b if root_a == root_b and a != b else None

    def _from_root(self, frame: str) -> tuple[str, Float[np.ndarray, "4 4"]]:
        T_root_frame, parents = np.eye(4), dict(self._parents)
        while frame in parents:
            frame, T_parent_child = parents.pop(frame)
            T_root_frame = T_parent_child @ T_root_frame
        return frame, T_root_frame

    def _newest_frame(self) -> tuple[Any, ...] | None:
        if self.silent_topics():
            return None
        max_gap = _MAX_DEPTH_GAP_SECONDS if self._topics.depth else _MAX_STEREO_GAP_SECONDS
        for images in itertools.product(*map(reversed, self._images.values())):
            if abs(_stamp(images[0]) - _stamp(images[-1])) <= max_gap:
                return images
        return None


def info_topic(image_topic: str) -> str:
    namespace = image_topic.split("/")[: -2 if _is_compressed(image_topic) else -1]
    return "/".join([*namespace, "camera_info"])


def frame_of(message: Any) -> str:
    return message.header.frame_id.strip("/")


def _is_compressed(topic: str) -> bool:
    return topic.endswith(("/compressed", "/compressedDepth"))


def _stamp(message: Any) -> float:
    return stamp_seconds(message, 0)
