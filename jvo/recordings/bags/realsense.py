"""What the RealSense SDK's recorder does unlike ROS, as librealsense's `ros_writer.cpp` has it.

A stream's topics are `/device_0/sensor_1/Color_0/` and `image/data`, `info/camera_info` or `tf/GROUP`.
"""

import re

import numpy as np
from jaxtyping import Float

from jvo.geometry.host import invert
from jvo.recordings.bags.bag import Bag
from jvo.recordings.bags.transforms import transform_matrix

_STREAM = re.compile(r"((/?device_\d+)/sensor_\d+)/[^/]+")


def stream_of(topic: str) -> str | None:
    """What the topics of this one's stream start with."""
    return found[0] if (found := _STREAM.match(topic)) else None


def stream_transform(bag: Bag, topic_a: str, topic_b: str) -> Float[np.ndarray, "4 4"] | None:
    """`T_a_b`. Each stream stores the transform into it from the reference stream of its group."""
    a, b = (_STREAM.match(topic) for topic in (topic_a, topic_b))
    if not a or not b or a[2] != b[2]:
        return None
    stored = bag.topics("Transform")
    for topic in stored:
        if topic.startswith(f"{a[0]}/tf/") and (other := b[0] + topic.removeprefix(a[0])) in stored:
            T_a_reference, T_b_reference = (transform_matrix(bag.first(name)) for name in (topic, other))
            if T_a_reference is not None and T_b_reference is not None:
                return T_a_reference @ invert(T_b_reference)
    return None


def units_per_metre(bag: Bag, depth_topic: str) -> float | None:
    """An L515 counts in quarters of a millimetre, and a D405 in tenths."""
    if stream := _STREAM.match(depth_topic):
        for topic in bag.topics("Float32"):
            if topic.replace("Depth Units", "Depth_Units") == f"{stream[1]}/option/Depth_Units/value":
                metres = float(bag.first(topic).data)
                return 1 / metres if 1e-9 < metres <= 1 else None
    return None
