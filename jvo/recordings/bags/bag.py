"""An open bag: its topics and messages, with the library's failures turned into messages for the user."""

import contextlib
import threading
import weakref
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

from jvo.errors import UserError, import_extra, suggest


class Bag:
    """Threads share one file position, so they hold `lock` while they read."""

    def __init__(self, path: Path) -> None:
        highlevel, typesys = (import_extra(f"rosbags.{name}", "rosbags") for name in ("highlevel", "typesys"))
        self.path, self.lock = path, threading.Lock()
        if not path.exists():
            raise UserError(f"{path}: does not exist. Check the path.")
        with self._reporting():
            # Bags from before ROS 2 Iron do not define their types.
            self._reader = highlevel.AnyReader(
                [path], default_typestore=typesys.get_typestore(typesys.Stores.LATEST)
            )
            self._reader.open()
            weakref.finalize(self, self._reader.close)
            topics = self._reader.topics
        self.version: int = 2 if self._reader.is2 else 1
        self._connections = {name: topic.connections for name, topic in topics.items() if topic.msgcount}
        self.kinds = {name: str(topics[name].msgtype).rpartition("/")[2] for name in self._connections}
        self.counts = {name: topics[name].msgcount for name in self._connections}

    def __reduce__(self) -> Any:
        return Bag, (self.path,)  # Another process opens the file for itself.

    def for_one_topic(self) -> "Bag":
        """A bag to keep a place in. An MCAP file with no index is scanned, and has only one place."""
        return self if self.version == 1 else Bag(self.path)

    def topics(self, *kinds: str) -> list[str]:
        """The topics that have messages of these types, such as "Image"."""
        return [name for name, kind in self.kinds.items() if kind in kinds]

    def choose(self, wanted: str, choices: Iterable[str], what: str) -> str:
        """The topic that the user named, with or without its leading slash."""
        choices = list(choices)
        if found := [name for name in choices if name.strip("/") == wanted.strip("/")]:
            return found[0]
        advice = suggest(wanted, choices) if choices else "It has no such topic at all."
        raise UserError(f"{self.path}: has no {what} on the topic '{wanted}'. {advice}")

    def messages(self, topic: str, start_ns: int | None = None) -> Generator[tuple[int, Any]]:
        """The time in nanoseconds at which each message was logged, and the message."""
        with self._reporting():
            for connection, logged_ns, data in self._reader.messages(self._connections[topic], start_ns):
                yield logged_ns, self._deserialise(data, connection.msgtype)

    def first(self, topic: str) -> Any:
        with self.lock, contextlib.closing(self.messages(topic)) as messages:
            for _, message in messages:
                return message
        raise UserError(f"{self.path}: lists messages on {topic} but holds none. Reindex it.")

    def _deserialise(self, data: bytes, kind: str) -> Any:
        try:
            return self._reader.deserialize(data, kind)
        except Exception:
            if (self.version, kind) != (1, "sensor_msgs/msg/Image"):
                raise
            # The RealSense recorder appends a float that the bag's definition of the message lacks.
            return self._reader.deserialize(data[:-4], kind)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A damaged file can fail in any of the parsers and decompressors.
            raise UserError(
                f"{self.path}: cannot be read as a bag ({' '.join(str(error).split())[:200].rstrip('.')}). "
                "If recording was cut off, run 'rosbag reindex', 'ros2 bag reindex' or 'mcap recover'."
            ) from error


def stamp_seconds(message: Any, logged_ns: int) -> float:
    """When the sensor took a message or, if its header does not say, when it was logged."""
    stamp = message.header.stamp
    return (stamp.sec * 10**9 + stamp.nanosec or logged_ns) / 10**9
