"""Rendered rooms and a robot that drives through them: recordings whose ground truth is exact."""

from jvo.lazy import lazy_exports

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
