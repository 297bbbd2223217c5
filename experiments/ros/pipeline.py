"""All that the node does between its subscriptions and its publishers. It needs no ROS."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.ros.inbox import Delivery, Inbox, Topics, frame_of, info_topic
from experiments.ros.odometer import T_LINK_OPTICAL, Odometer
from jvo.errors import UserError
from jvo.geometry.host import make_pose
from jvo.recordings import Imu
from jvo.recordings.bags.camera_info import info_rig
from jvo.recordings.bags.messages import message_pixels, message_size
from jvo.recordings.calibration.rig import Rig
from jvo.recordings.media.pixels import to_bytes, to_metres
from jvo.recordings.rectify import make_views
from jvo.slam import Slam


class Pipeline:
    """Give the messages to `inbox`, and call `step` again and again. `say` gets what is being waited for."""

    def __init__(self, topics: Topics, say: Callable[[str], None]) -> None:
        self.inbox, self._topics, self._say = Inbox(topics), topics, say
        self._slam: Slam | None = None
        self._odometer: Odometer | None = None

    def step(self, timeout_seconds: float = 0.0) -> dict[str, Any]:
        """Tracks the newest frame, if one comes in time. Gives the messages to publish, by topic."""
        if (delivery := self.inbox.take(timeout_seconds)) is None:
            awaited = self.inbox.silent_topics() or ["a frame on " + " and ".join(self._topics.images())]
            self._say(f"waiting for {', '.join(awaited)}")
            return {}
        if self._slam is None:
            self._slam = self._start(delivery.images[0])
        both = self._slam.track(**self._inputs(delivery))
        estimate, header = both.odometry, delivery.images[0].header
        awaits_gravity = self._topics.imu and self._odometer is None and estimate.gravity is None
        if awaits_gravity or not estimate.is_metric:
            notes = self._slam.tracker.imu_findings().notes
            self._say(" ".join(["waiting for the IMU to show gravity and metres. Move the camera.", *notes]))
            return {}
        if self._odometer is None:
            T_link_optical = self.inbox.fixed(self._topics.link, frame_of(delivery.images[0]))
            T_link_camera = (
                T_LINK_OPTICAL if T_link_optical is None else T_link_optical
            ) @ self._T_optical_camera
            self._odometer = Odometer(estimate, self._topics.link, T_link_camera)
        return self._odometer.messages(both, header.stamp)

    def _start(self, image: Any) -> Slam:
        topics, imu = self._topics, None
        rig = self._rig(topics.image)
        if topics.right:
            rig = self._paired(rig, self._rig(topics.right))
        rig = rig.fitted(*message_size(image, topics.image))
        self._left, self._right = make_views(rig, stereo=bool(topics.right))
        self._T_optical_camera = make_pose(self._left.R_raw_pinhole, np.zeros(3))  # Rectifying turns it.
        if topics.imu:
            T_optical_imu = self.inbox.fixed(frame_of(image), frame_of(self.inbox.latest[topics.imu]))
            imu = Imu(
                T_camera_imu=None if T_optical_imu is None else self._T_optical_camera.T @ T_optical_imu
            )
        self._say("compiling the tracker, or loading it")
        mode = "rgbd" if topics.depth else "stereo" if topics.right else "mono"
        return Slam(self._left.pinhole, mode, baseline=rig.baseline, imu=imu)

    def _rig(self, topic: str) -> Rig:
        origin, latest = info_topic(topic), self.inbox.latest
        if (rig := info_rig(latest[origin], origin, topic, message_size(latest[topic], topic))) is None:
            raise UserError(f"{origin}: its matrices are zero. Calibrate the camera.")
        return rig

    def _paired(self, left: Rig, right: Rig) -> Rig:
        """A pair's offset is in its P matrices or, failing that, in the static transforms."""
        if (pair := left.paired_with(right)).T_right_left is not None:
            return pair
        frames = [frame_of(self.inbox.latest[topic]) for topic in reversed(self._topics.cameras())]
        return dataclasses.replace(pair, T_right_left=self.inbox.fixed(*frames))

    def _inputs(self, delivery: Delivery) -> dict[str, Any]:
        """The arguments of `Slam.track`."""
        topics, first, second = self._topics, delivery.images[0], delivery.images[-1]
        inputs = {"image": self._left.image(_grey(first, topics.image)), "stamp": delivery.stamp}
        if topics.right:
            inputs["right"] = self._right.image(_grey(second, topics.right))
        if topics.depth:
            inputs["depth"] = self._left.depth(self._metres(second, first))
        if topics.imu:
            inputs["imu"] = delivery.imu_rows
        return inputs

    def _metres(self, depth: Any, image: Any) -> np.ndarray:
        """By REP 118, floats are metres and integers are millimetres."""
        T_image_depth = self.inbox.fixed(frame_of(image), frame_of(depth))
        if T_image_depth is not None and not np.allclose(T_image_depth, np.eye(4), atol=1e-4):
            raise UserError(
                f"{self._topics.depth}: is another camera's. Give depth registered to the images."
            )
        stored = message_pixels(depth, self._topics.depth, grey=True)[..., 0]
        return to_metres(stored, 1.0 if stored.dtype.kind == "f" else 1000.0)


def _grey(message: Any, topic: str) -> np.ndarray:
    return to_bytes(message_pixels(message, topic, grey=True), channels=1, white=255.0)
