"""Gives a bag's messages to the node's logic, and writes what it publishes to a ROS 2 bag. It needs no ROS.

    python -m experiments.ros.replay BAG NEW_FOLDER --image /camera/image_raw --depth /camera/depth

The bag waits for the tracker, so no frame is dropped.
"""

import argparse
import collections
from pathlib import Path

from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.rosbag2 import Writer

from experiments.ros.inbox import Topics
from experiments.ros.odometer import PUBLISHED, STORE
from experiments.ros.pipeline import Pipeline
from jvo.errors import UserError


def replay(bag: Path, out: Path, topics: Topics) -> int:
    """Returns the number of poses."""
    if out.exists():
        raise UserError(f"{out}: exists already. Give a new folder.")
    awaited: collections.deque[str] = collections.deque(["the bag has none of those topics"], maxlen=1)
    pipeline, kinds, published = Pipeline(topics, awaited.append), topics.kinds(), []
    with AnyReader([bag], default_typestore=STORE) as reader:
        for connection, logged_ns, data in reader.messages():
            if connection.topic in kinds:
                pipeline.inbox.receive(connection.topic, reader.deserialize(data, connection.msgtype))
            if connection.topic in topics.images() and (messages := pipeline.step()):
                published.append((logged_ns, messages))
    if not published:
        raise UserError(f"{bag}: ended with nothing published: {awaited[0]}")
    with Writer(out, version=8) as writer:
        for topic, kind in PUBLISHED.items():
            connection = writer.add_connection("/" + topic.lstrip("/"), kind, typestore=STORE)
            for logged_ns, messages in published:
                writer.write(connection, logged_ns, STORE.serialize_cdr(messages[topic], kind))
    return len(published)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bag", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    Topics.add_flags(parser)
    arguments = parser.parse_args()
    try:
        count = replay(arguments.bag, arguments.out, Topics.from_flags(parser, arguments))
    except (UserError, AnyReaderError, OSError) as error:
        parser.exit(UserError.status, f"error: {error}\n")
    print(f"{count} poses written to {arguments.out}")


if __name__ == "__main__":
    main()
