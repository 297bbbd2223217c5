"""Rendered rooms and a robot that drives through them: recordings whose ground truth is exact."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.recordings.rendered.raycast import render
    from jvo.recordings.rendered.robot import Robot, drive
    from jvo.recordings.rendered.room import Room, make_room
    from jvo.recordings.rendered.writer import write_recording

__all__ = ["Robot", "Room", "drive", "make_room", "render", "write_recording"]
__getattr__ = lazy_exports(
    __name__,
    {
        "room": ["Room", "make_room"],
        "raycast": ["render"],
        "robot": ["Robot", "drive"],
        "writer": ["write_recording"],
    },
)
