"""A ROS 2 node that publishes jvo's odometry. Its logic is tested, but this file has never been run.

    python -m experiments.ros.node --image /camera/image_raw --depth /camera/depth --imu /camera/imu

It needs rclpy, and jvo with the rosbags extra. Messages cross rclpy as bytes, so the rest of this folder
meets the same types here as in a bag.
"""

import argparse
import contextlib
import functools
import threading

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.utilities import remove_ros_args
from rosidl_runtime_py.utilities import get_message

from experiments.ros.inbox import STATIC, Topics
from experiments.ros.odometer import PUBLISHED, STORE
from experiments.ros.pipeline import Pipeline
from jvo.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    Topics.add_flags(parser)
    topics = Topics.from_flags(parser, parser.parse_args(remove_ros_args()[1:]))
    rclpy.init()
    node = rclpy.create_node("jvo")
    pipeline = Pipeline(topics, lambda text: node.get_logger().info(text, throttle_duration_sec=5))
    publishers = {
        topic: node.create_publisher(get_message(kind), topic, 10) for topic, kind in PUBLISHED.items()
    }

    def receive(topic: str, kind: str, data: bytes) -> None:
        pipeline.inbox.receive(topic, STORE.deserialize_cdr(data, kind))

    for topic, kind in topics.kinds().items():
        callback = functools.partial(receive, topic, kind)
        node.create_subscription(get_message(kind), topic, callback, _quality(topic, topics), raw=True)
    # Messages keep coming in on that thread while this one tracks.
    threading.Thread(target=_spin, args=[node], daemon=True).start()
    try:
        while rclpy.ok():
            for topic, message in pipeline.step(timeout_seconds=1.0).items():
                publishers[topic].publish(bytes(STORE.serialize_cdr(message, PUBLISHED[topic])))
    except UserError as error:
        parser.exit(error.status, f"error: {error}\n")
    finally:
        rclpy.try_shutdown()


def _quality(topic: str, topics: Topics) -> QoSProfile:
    """Best effort suits any publisher. Static transforms were sent once, perhaps before this node began."""
    if topic == STATIC:
        return QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    return QoSProfile(depth=1000 if topic == topics.imu else 5, reliability=ReliabilityPolicy.BEST_EFFORT)


def _spin(node: "rclpy.node.Node") -> None:
    with contextlib.suppress(ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
