"""Writes live poses to a ROS 2 bag: nav_msgs/Odometry, and its correction on /tf. It needs no ROS.

    python -m experiments.ros_odometry RECORDING BAG_FOLDER      # With the rosbags extra.

ROS has x forward, y left and z up, where a camera has x right, y down and z forward. The messages follow ROS:
`camera_link` moves in `odom`, which is where it started. `odom` itself moves in `map`
when a loop is closed. In a node, publish what `Odometer.message` and `correction_message` return.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from jvo.recordings import open_recording
from jvo.slam import Slam
from jvo.tracking import Estimate

STORE, KIND, TF = get_typestore(Stores.ROS2_HUMBLE), "nav_msgs/msg/Odometry", "tf2_msgs/msg/TFMessage"
T_LINK_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
_UNKNOWN = 1e6  # The variance of a speed that has not been measured.


class Odometer:
    """Adds up the uncertainty of the steps, as if their errors were independent."""

    def __init__(self) -> None:
        self._T_odom_link, self._covariance, self._stamp = np.eye(4), np.zeros((6, 6)), None

    def message(self, estimate: Estimate, stamp_seconds: float) -> Any:
        T_odom_link = T_LINK_OPTICAL @ estimate.T_world_camera @ T_LINK_OPTICAL.T
        T_previous_link = np.linalg.inv(self._T_odom_link) @ T_odom_link
        step_covariance = _carried(estimate.covariance, T_LINK_OPTICAL)
        self._covariance = _carried(self._covariance, np.linalg.inv(T_previous_link)) + step_covariance
        speeds, speed_covariance = np.zeros(6), _UNKNOWN * np.eye(6)
        if self._stamp is not None and (seconds := stamp_seconds - self._stamp) > 0:
            R, t = T_previous_link[:3, :3], T_previous_link[:3, 3]
            speeds = np.concatenate([R.T @ t, Rotation.from_matrix(R).as_rotvec()]) / seconds
            speed_covariance = step_covariance / seconds**2
        self._T_odom_link, self._stamp = T_odom_link, stamp_seconds

        # A twist is in the moving frame, but a pose's covariance is along and about the fixed axes.
        to_fixed = np.kron(np.eye(2), T_odom_link[:3, :3])
        orientation = _make("Quaternion", *Rotation.from_matrix(T_odom_link[:3, :3]).as_quat())
        pose = _make("Pose", _make("Point", *T_odom_link[:3, 3]), orientation)
        twist = _make("Twist", _make("Vector3", *speeds[:3]), _make("Vector3", *speeds[3:]))
        return STORE.types[KIND](
            header=_header(stamp_seconds, "odom"),
            child_frame_id="camera_link",
            pose=_make("PoseWithCovariance", pose, (to_fixed @ self._covariance @ to_fixed.T).ravel()),
            twist=_make("TwistWithCovariance", twist, speed_covariance.ravel()),
        )


def correction_message(T_map_odometry: Float[np.ndarray, "4 4"], stamp_seconds: float) -> Any:
    """From a `MapEstimate`'s `S_map_odometry`, which is rigid for a camera that measures depths."""
    T = T_LINK_OPTICAL @ T_map_odometry @ T_LINK_OPTICAL.T
    rotation = _make("Quaternion", *Rotation.from_matrix(T[:3, :3]).as_quat())
    transform = _make("Transform", _make("Vector3", *T[:3, 3]), rotation)
    return STORE.types[TF]([_make("TransformStamped", _header(stamp_seconds, "map"), "odom", transform)])


def write_bag(folder: Path, messages: Iterable[Any]) -> None:
    with Writer(folder, version=8) as bag:
        topics: dict[str, Any] = {}
        for message in messages:
            if (kind := message.__msgtype__) not in topics:
                topics[kind] = bag.add_connection("/tf" if kind == TF else "/odom", kind, typestore=STORE)
            stamp = (message.transforms[0] if kind == TF else message).header.stamp
            bag.write(topics[kind], stamp.sec * 10**9 + stamp.nanosec, STORE.serialize_cdr(message, kind))


def _header(stamp_seconds: float, frame: str) -> Any:
    time = STORE.types["builtin_interfaces/msg/Time"](*divmod(round(stamp_seconds * 1e9), 10**9))
    return STORE.types["std_msgs/msg/Header"](time, frame)


def _carried(
    covariance: Float[np.ndarray, "6 6"], T_a_b: Float[np.ndarray, "4 4"]
) -> Float[np.ndarray, "6 6"]:
    """The covariance of a small motion in frame b, translation first, as that of one in frame a."""
    R, t = T_a_b[:3, :3], T_a_b[:3, 3]
    adjoint = np.block([[R, np.cross(t, R.T).T], [np.zeros((3, 3)), R]])
    return adjoint @ covariance @ adjoint.T


def _make(kind: str, *fields: Any) -> Any:
    return STORE.types[f"geometry_msgs/msg/{kind}"](*fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recording", help="with depth or a right camera, since ROS wants metres")
    parser.add_argument("bag", type=Path, help="a new folder")
    arguments = parser.parse_args()
    recording, odometer = open_recording(arguments.recording), Odometer()
    if arguments.bag.exists() or not (recording.camera and (recording.has_depth or recording.baseline)):
        parser.error("give a calibrated recording with depth or a right camera, and a new folder")
    mode, baseline = ("rgbd", None) if recording.has_depth else ("stereo", recording.baseline)

    def messages(slam: Slam, frame: Any) -> tuple[Any, Any]:
        second = {"depth": frame.depth} if mode == "rgbd" else {"right": frame.right}
        both = slam.track(frame.image, stamp=frame.stamp, **second)
        return odometer.message(both.odometry, frame.stamp), correction_message(
            both.S_map_odometry, frame.stamp
        )

    with Slam(recording.camera, mode, baseline=baseline) as slam:
        write_bag(
            arguments.bag, (message for frame in recording.frames() for message in messages(slam, frame))
        )


if __name__ == "__main__":
    main()
