"""Trajectories in bags: pose, odometry and path messages, and chains of the transform tree."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jvo.errors import UserError
from jvo.geometry.host import make_pose, matrix_from_quaternion
from jvo.recordings.bags.bag import Bag, stamp_seconds
from jvo.trajectory import Trajectory, interpolate

POSE_KINDS = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry", "TransformStamped", "Path")
_TREE_KINDS = ("TFMessage", "tfMessage")
_Row = tuple[float, ...]  # Time, position, and the quaternion with w last.


def read_bag_trajectory(path: Path | str, topic: str | None = None) -> Trajectory:
    """The poses on a topic, in the axes that they were published in.

    `topic` may be left out if the bag has one such topic. `/tf:PARENT.CHILD` follows the transform tree.
    """
    return bag_trajectory(Bag(Path(path)), topic)


def bag_trajectory(bag: Bag, topic: str | None) -> Trajectory:
    choices = bag.topics(*POSE_KINDS)
    if topic is None and len(choices) != 1:
        choices += ["/tf:PARENT.CHILD"] * bool(bag.topics(*_TREE_KINDS))
        if not choices:
            raise UserError(f"{bag.path}: has no poses. Expected a topic of {', '.join(POSE_KINDS)} or /tf.")
        raise UserError(f"{bag.path}: name the topic that has the poses: {', '.join(choices)}.")
    topic = topic or choices[0]
    if topic.partition(":")[0].strip("/") == "tf":
        trajectory = _chain(bag, topic.partition(":")[2])
    else:
        topic = bag.choose(topic, choices, "poses")
        trajectory = _trajectory(list(_topic_rows(bag, topic)), f"{bag.path} ({topic})")
    return trajectory.noting(f"the topic {topic} of a ROS {bag.version} bag")


def _topic_rows(bag: Bag, topic: str) -> Iterator[_Row]:
    if topic in bag.topics("Path"):  # Each message repeats the path so far.
        for logged_ns, path in collections.deque(bag.messages(topic), maxlen=1):
            yield from (_row(pose, logged_ns) for pose in path.poses)
    else:
        yield from (_row(message, logged_ns) for logged_ns, message in bag.messages(topic))


def _row(message: Any, logged_ns: int) -> _Row:
    if hasattr(message, "transform"):
        t, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        t, q = pose.position, pose.orientation
    return stamp_seconds(message, logged_ns), t.x, t.y, t.z, q.x, q.y, q.z, q.w


def _trajectory(rows: list[_Row], origin: str) -> Trajectory:
    """In order of time. Motion capture publishes zeros or NaN while it has lost its markers."""
    table = np.array(rows, float).reshape(-1, 8)
    table = table[np.isfinite(table).all(axis=1) & (np.abs(np.linalg.norm(table[:, 4:], axis=1) - 1) < 0.1)]
    if not len(table):
        raise UserError(
            f"{origin}: has no pose with finite numbers and a unit quaternion. Try another topic."
        )
    table = table[np.unique(table[:, 0], return_index=True)[1]]
    dropped = len(rows) - len(table)
    notes = (f"{dropped} poses left out, as invalid or at a time that has one already",) * bool(dropped)
    return Trajectory(
        make_pose(matrix_from_quaternion(table[:, 4:]), table[:, 1:4]), table[:, 0], notes=notes
    )


def _chain(bag: Bag, frames: str) -> Trajectory:
    """`T_parent_child` at the times of the chain's busiest link. The other links are interpolated."""
    rows: dict[str, list[_Row]] = collections.defaultdict(list)
    parent_of, static = {}, set()
    for topic in bag.topics(*_TREE_KINDS):
        for logged_ns, message in bag.messages(topic):
            for link in message.transforms:
                child = link.child_frame_id.strip("/")
                parent_of[child] = link.header.frame_id.strip("/")
                rows[child].append(_row(link, logged_ns))
                static |= {child} if topic.endswith("_static") else set()
    top, _, frame = (name.strip("/") for name in frames.partition("."))
    path: list[str] = []
    while frame != top and frame in parent_of and frame not in path:
        path.insert(0, frame)
        frame = parent_of[frame]
    if frame != top or not path:
        known = ", ".join(f"{parent}.{child}" for child, parent in list(parent_of.items())[:30]) or "none"
        raise UserError(
            f"{bag.path}: has no transforms '{frames}'. Give /tf:PARENT.CHILD, with the child anywhere below "
            f"the parent. The links are: {known}."
        )
    links = [_trajectory(rows[child], f"{bag.path} (/tf, {child})") for child in path]
    stamps = max(links, key=len).stamps
    assert stamps is not None
    T, covered = np.eye(4), np.ones(len(stamps), bool)
    for child, link in zip(path, links, strict=True):
        if child in static or (link.T_world_camera == link.T_world_camera[0]).all():
            T = T @ link.T_world_camera[-1]
        else:
            T_link, valid = interpolate(link, stamps, np.inf)
            T, covered = T @ T_link, covered & valid
    if not covered.any():
        raise UserError(f"{bag.path}: the links of '{frames}' have no time in common. Choose other frames.")
    return Trajectory(np.broadcast_to(T, (len(stamps), 4, 4))[covered], stamps[covered])
