"""A bag as a recording: its image topics, matched by time, and their `camera_info`."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jvo.errors import UserError
from jvo.recordings.bags.bag import Bag, stamp_seconds
from jvo.recordings.bags.messages import encoding_of, message_pixels
from jvo.recordings.bags.poses import bag_trajectory
from jvo.recordings.calibration.keyed import Entries, matrix_rig
from jvo.recordings.calibration.rig import Rig
from jvo.recordings.pairing import match_depth, match_right
from jvo.recordings.source import Choices, Source

_IMAGE_KINDS = ("Image", "CompressedImage")
_PARTNERS = (("left", "right"), ("cam0", "cam1"), ("infra1", "infra2"), ("fisheye1", "fisheye2"))
_READ_ON_MESSAGES = 8  # A frame no further ahead than this is cheaper to reach by reading than by seeking.
_UNITS_PER_METRE = 1000.0  # ROS's REP 118.


class NoImagesError(UserError):
    """The bag may still hold a trajectory."""


class _Topic:
    """A topic's images in order of their stamps. Learning those takes one pass over the topic."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self.bag, self.topic = bag.for_one_topic(), topic
        times = [(logged_ns, stamp_seconds(message, logged_ns)) for logged_ns, message in bag.messages(topic)]
        self._logged_ns = np.array([logged_ns for logged_ns, _ in times], np.int64)
        self.stamps, self._positions = np.unique([stamp for _, stamp in times], return_index=True)
        repeats = len(times) - len(self.stamps)
        self.notes = (f"{repeats} images on {topic} repeat another's time, and are left out.",) * bool(
            repeats
        )
        self._messages: Iterator[tuple[int, Any]] = iter(())
        self._next: int | None = None  # The position in the bag that `_messages` gives next.

    def message(self, index: int) -> Any:
        wanted = int(self._positions[index])
        with self.bag.lock:
            position, self._next = self._next, None
            if position is None or not 0 <= wanted - position <= _READ_ON_MESSAGES:
                self._messages = self.bag.messages(self.topic, int(self._logged_ns[wanted]))
                position = int(np.searchsorted(self._logged_ns, self._logged_ns[wanted]))
            _, message = next(itertools.islice(self._messages, wanted - position, None))
            self._next = wanted + 1
            return message


@dataclasses.dataclass(frozen=True, eq=False)
class _Images:
    topic: _Topic
    indices: np.ndarray  # For each frame, an image of the topic or -1.

    def name(self, index: int) -> str:
        return f"{self.topic.bag.path} ({self.topic.topic}, image {self.indices[index]})"

    def read(self, index: int, *, grey: bool = False) -> np.ndarray | None:
        if self.indices[index] < 0:
            return None
        return message_pixels(self.topic.message(self.indices[index]), self.name(index), grey=grey)


def read_bag(path: Path, choices: Choices) -> Source:
    bag = Bag(path)
    firsts = {topic: bag.first(topic) for topic in bag.topics(*_IMAGE_KINDS)}
    depth_topics = [topic for topic, message in firsts.items() if _is_depth(topic, message)]
    pictures = [topic for topic in firsts if topic not in depth_topics]
    left = _Topic(bag, _choose_left(bag, choices.image_topic, pictures))
    right_topic = _override(bag, choices.right_topic, _partner(left.topic, pictures), pictures)
    registered = [
        topic for topic in depth_topics if _frame_of(firsts[topic]) == _frame_of(firsts[left.topic])
    ]
    depth_topic = _override(bag, choices.depth_topic, next(iter(registered), None), list(firsts))
    used = {"images": left.topic, "right images": right_topic, "depth": depth_topic}
    notes = (", ".join(f"{what} from {topic}" for what, topic in used.items() if topic) + ".", *left.notes)
    if depth_topics and not registered and not choices.depth_topic:
        notes += (
            f"{depth_topics[0]} is left out: its frame is not that of the images. If it is registered to "
            "them, name it with --depth-topic.",
        )
    kept, rights, depths = np.arange(len(left.stamps)), None, None
    if right_topic:
        right = _Topic(bag, right_topic)
        closest, more = match_right(f"{path} ({right_topic})", left.stamps, right.stamps)
        kept, rights, notes = kept[closest >= 0], _Images(right, closest[closest >= 0]), notes + more
    if depth_topic:
        depth = _Topic(bag, depth_topic)
        closest, more = match_depth(f"{path} ({depth_topic})", left.stamps[kept], depth.stamps)
        depths, notes = _Images(depth, closest), notes + more
    return Source(
        path=path,
        layout=f"ROS {bag.version} bag",
        stamps=left.stamps[kept],
        images=_Images(left, kept),
        depths=depths,
        rights=rights,
        read_rig=lambda: _read_rig(bag, left.topic, right_topic),
        depth_scale=_UNITS_PER_METRE,
        truth=bag_trajectory(bag, choices.truth_topic) if choices.truth_topic else None,
        notes=notes,
    )


def _is_depth(topic: str, message: Any) -> bool:
    encoding = encoding_of(message)
    deep = encoding.startswith(("16uc1", "mono16", "32fc1"))
    return "compresseddepth" in encoding or (deep and "depth" in topic.lower()) or encoding == "32fc1"


def _frame_of(message: Any) -> str:
    return message.header.frame_id.strip("/")


def _partner(left: str, pictures: list[str]) -> str | None:
    candidates = (left.replace(this, that) for this, that in _PARTNERS if this in left)
    return next((topic for topic in candidates if topic in pictures), None)


def _choose_left(bag: Bag, wanted: str | None, pictures: list[str]) -> str:
    if wanted:
        return bag.choose(wanted, pictures, "images")
    if not pictures:
        raise NoImagesError(
            f"{bag.path}: has no images. Expected a topic of Image or CompressedImage messages."
        )
    rights = {_partner(topic, pictures) for topic in pictures}
    lefts = [topic for topic in pictures if topic not in rights]
    lefts = [topic for topic in lefts if topic.removesuffix("/compressed") not in set(lefts) - {topic}]
    if len(lefts) > 1:
        raise UserError(f"{bag.path}: has several cameras. Choose with --image-topic: {', '.join(lefts)}.")
    return lefts[0]


def _override(bag: Bag, wanted: str | None, found: str | None, choices: list[str]) -> str | None:
    if wanted is None:
        return found
    return None if wanted.lower() == "none" else bag.choose(wanted, choices, "images")


def _read_rig(bag: Bag, left_topic: str, right_topic: str | None) -> Rig | None:
    left = _camera_info(bag, left_topic)
    right = _camera_info(bag, right_topic) if right_topic else None
    return left.paired_with(right) if left and right else left


def _camera_info(bag: Bag, image_topic: str) -> Rig | None:
    """ROS publishes it beside the images. It is all zeros if the camera was never calibrated."""
    namespace = image_topic.removesuffix("/compressed").rpartition("/")[0]
    infos = [topic for topic in bag.topics("CameraInfo") if topic.rpartition("/")[0] == namespace]
    if not infos and len(bag.topics("CameraInfo")) == len(bag.topics(*_IMAGE_KINDS)) == 1:
        infos = bag.topics("CameraInfo")
    if not infos:
        return None
    entries = Entries(f"{bag.path} ({infos[0]})", vars(bag.first(infos[0])))
    if not entries.numbers("K").any():
        return None
    return matrix_rig(entries, rectified=re.search(r"(?<![a-z])rect", image_topic) is not None)
