"""From the tracker's estimates to ROS's messages: `nav_msgs/Odometry`, and two transforms.

ROS has metres, with x forward, y left and z up, where a camera has x right, y down and z forward. The link
moves smoothly in `odom`, whose origin is where it was first published. `odom` moves in `map` when a loop is
closed.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from rosbags.typesys import Stores, get_typestore

from jvo.geometry import gravity, similarity
from jvo.geometry.host import adjoint, invert, quaternion_from_matrix
from jvo.slam import MapEstimate
from jvo.tracking import Estimate

Pose = Float[np.ndarray, "4 4"]

STORE = get_typestore(Stores.ROS2_HUMBLE)
PUBLISHED = {"odom": "nav_msgs/msg/Odometry", "/tf": "tf2_msgs/msg/TFMessage"}
T_LINK_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
_UNKNOWN = 1e6  # The variance of a speed that has not been measured.


class _State(NamedTuple):
    stamp: float
    T_odom_link: Pose
    covariance: Float[np.ndarray, "6 6"]  # Of that pose, as a right perturbation.


class Odometer:
    """Adds up the uncertainty of the steps, as if their errors were independent.

    `odom` is level by the gravity of `first`. If that has none, the link is taken to be level then.
    """

    def __init__(self, first: Estimate, link: str, T_link_camera: Pose) -> None:
        self._link, self._T_link_camera = link, T_link_camera
        T_link_world = T_link_camera @ invert(first.T_world_camera)
        self._T_odom_world = T_link_world
        if first.gravity is not None:
            down = (T_LINK_OPTICAL.T @ T_link_world)[:3, :3] @ first.gravity
            self._T_odom_world = T_LINK_OPTICAL @ gravity.level(down) @ T_LINK_OPTICAL.T @ T_link_world
        self._last: _State | None = None

    def messages(self, both: MapEstimate, time: Any) -> dict[str, Any]:
        """One for each topic of `PUBLISHED`. `time` is the image's stamp, as its header has it."""
        T_odom_link = self._of_link(both.odometry.T_world_camera)
        T_map_odom = self._of_link(both.T_map_camera) @ invert(T_odom_link)
        links = ("map", "odom", T_map_odom), ("odom", self._link, T_odom_link)
        transforms = [
            _make("TransformStamped", _header(time, parent), child, _rigid("Transform", "Vector3", T))
            for parent, child, T in links
        ]
        return {
            "odom": self._odometry(both.odometry, T_odom_link, time),
            "/tf": STORE.types[PUBLISHED["/tf"]](transforms),
        }

    def _of_link(self, T_world_camera: Pose) -> Pose:
        return self._T_odom_world @ T_world_camera @ invert(self._T_link_camera)

    def _odometry(self, estimate: Estimate, T_odom_link: Pose, time: Any) -> Any:
        covariance, speeds, speed_covariance = np.zeros((6, 6)), np.zeros(6), _UNKNOWN * np.eye(6)
        if (last := self._last) is not None:
            T_link_last = invert(T_odom_link) @ last.T_odom_link
            step_covariance = _carried(estimate.covariance, self._T_link_camera)
            covariance = _carried(last.covariance, T_link_last) + step_covariance
            if (seconds := estimate.stamp - last.stamp) > 0:
                speeds = -similarity.local_coordinates(T_link_last)[:6] / seconds
                speed_covariance = step_covariance / seconds**2
        if estimate.velocity is not None:  # The IMU's is of this moment, and not the mean since the last.
            of_camera = (invert(T_odom_link) @ self._T_odom_world)[:3, :3] @ estimate.velocity
            speeds[:3] = of_camera - np.cross(speeds[3:], self._T_link_camera[:3, 3])
        self._last = _State(estimate.stamp, T_odom_link, covariance)

        # A twist is in the moving frame, but a pose's covariance is along and about the fixed axes.
        to_fixed = np.kron(np.eye(2), T_odom_link[:3, :3])
        pose = _rigid("Pose", "Point", T_odom_link)
        twist = _make("Twist", _make("Vector3", *speeds[:3]), _make("Vector3", *speeds[3:]))
        return STORE.types[PUBLISHED["odom"]](
            header=_header(time, "odom"),
            child_frame_id=self._link,
            pose=_make("PoseWithCovariance", pose, (to_fixed @ covariance @ to_fixed.T).ravel()),
            twist=_make("TwistWithCovariance", twist, speed_covariance.ravel()),
        )


def _carried(covariance: Float[np.ndarray, "6 6"], T_a_b: Pose) -> Float[np.ndarray, "6 6"]:
    """The covariance of a small motion in frame b, translation first, as that of one in frame a."""
    return adjoint(T_a_b) @ covariance @ adjoint(T_a_b).T


def _header(time: Any, frame: str) -> Any:
    return STORE.types["std_msgs/msg/Header"](time, frame)


def _rigid(kind: str, position_kind: str, T: Pose) -> Any:
    rotation = _make("Quaternion", *quaternion_from_matrix(T[:3, :3]))
    return _make(kind, _make(position_kind, *T[:3, 3]), rotation)


def _make(kind: str, *fields: Any) -> Any:
    return STORE.types[f"geometry_msgs/msg/{kind}"](*fields)
