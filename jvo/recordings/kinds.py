"""Tells videos and bags from other paths by name, without loading a decoder."""

from pathlib import Path

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".flv", ".wmv", ".ogv", ".mxf", ".nut", ".gif", ".y4m", ".ivf", ".lrv", ".insv"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
_BAG_SUFFIXES = (".bag", ".mcap", ".db3")


def is_bag(path: Path) -> bool:
    """Whether a path is a bag file, or the folder that ROS 2 keeps them in."""
    if not path.is_dir():
        return path.suffix.lower() in _BAG_SUFFIXES
    if not (path / "metadata.yaml").is_file():
        return False
    return any(suffix in _BAG_SUFFIXES for file in path.iterdir() for suffix in file.suffixes)


def is_recording_file(path: Path) -> bool:
    return is_bag(path) or (path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir())
