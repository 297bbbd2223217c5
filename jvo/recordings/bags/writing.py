"""A trajectory as a bag with one topic of `PoseStamped` messages."""

import sqlite3
import tempfile
from pathlib import Path
from typing import Any

from jvo.errors import UserError, import_extra
from jvo.trajectory import Trajectory
from jvo.trajectory.files.formats import nanoseconds, seven_numbers, stamps_or_frames

TOPIC = "/pose"

_KIND = "geometry_msgs/msg/PoseStamped"
_PLUGINS = {".mcap": "MCAP", ".db3": "SQLITE3"}
_LAST_SECOND = 2**31 - 1


def write_bag_trajectory(path: Path, trajectory: Trajectory) -> None:
    """A ROS 1 bag for `.bag`, or ROS 2's messages in one `.mcap` or `.db3` file. It appears when whole."""
    stamps, suffix = stamps_or_frames(trajectory), path.suffix.lower()
    if not trajectory.has_rotations:
        raise UserError(f"{path}: a bag's poses need rotations, and these are positions only. Use tum.")
    if not 0 <= stamps.min() <= stamps.max() <= _LAST_SECOND:
        raise UserError(f"{path}: a bag's times run from 0 to {_LAST_SECOND} s. Check the time unit.")
    typesys = import_extra("rosbags.typesys", "rosbags")
    is_ros1 = suffix == ".bag"
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.LATEST)
    serialise = store.serialize_ros1 if is_ros1 else store.serialize_cdr

    def make(kind: str, *fields: Any) -> Any:
        return store.types[kind.replace("/", "/msg/")](*fields)

    try:
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
            with _writer(Path(scratch), suffix) as writer:
                connection = writer.add_connection(TOPIC, _KIND, typestore=store)
                rows = zip(stamps.tolist(), seven_numbers(trajectory.T_world_camera), strict=True)
                for number, (stamp, row) in enumerate(rows):
                    time = make("builtin_interfaces/Time", *divmod(stamp_ns := nanoseconds(stamp), 10**9))
                    header = make("std_msgs/Header", *[number] * is_ros1, time, "world")
                    parts = make("geometry_msgs/Point", *row[:3]), make("geometry_msgs/Quaternion", *row[3:])
                    message = store.types[_KIND](header, make("geometry_msgs/Pose", *parts))
                    writer.write(connection, stamp_ns, serialise(message, _KIND))
            next(Path(scratch).rglob(f"*{suffix}")).replace(path)
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"{path}: cannot be written ({getattr(error, 'strerror', error)}).") from error


def _writer(scratch: Path, suffix: str) -> Any:
    if suffix == ".bag":
        return import_extra("rosbags.rosbag1", "rosbags").Writer(scratch / "poses.bag")
    rosbag2 = import_extra("rosbags.rosbag2", "rosbags")
    return rosbag2.Writer(
        scratch / "poses", version=8, storage_plugin=rosbag2.StoragePlugin[_PLUGINS[suffix]]
    )
