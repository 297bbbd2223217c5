"""Tells videos, bags and reconstructions from other paths by name, without loading a decoder."""

from pathlib import Path

from jvo.support.files import is_file

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".flv", ".wmv", ".ogv", ".mxf", ".nut", ".gif", ".y4m", ".ivf", ".lrv", ".insv"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)
_BAG_SUFFIXES = (".bag", ".mcap", ".db3")
_MODEL_FILES = (
    "transforms.json",
    *(
        f"{folder}images.{suffix}"
        for folder in ("", "0/", "sparse/0/", "sparse/", "colmap/sparse/0/")
        for suffix in ("bin", "txt")
    ),
)


def is_bag(path: Path) -> bool:
    """Whether a path is a bag file, or the folder that ROS 2 keeps them in."""
    if not path.is_dir():
        return path.suffix.lower() in _BAG_SUFFIXES
    if not (path / "metadata.yaml").is_file():
        return False
    return any(suffix in _BAG_SUFFIXES for file in path.iterdir() for suffix in file.suffixes)


def model_file(path: Path) -> Path | None:
    """The file with the poses, if `path` is a COLMAP model or nerfstudio's transforms, or their folder."""
    if path.suffix.lower() == ".json":
        return path
    if path.name in ("images.bin", "cameras.bin", "cameras.txt"):
        return images if is_file(images := path.with_stem("images")) else None
    files = [path] if path.name == "images.txt" else [path / name for name in _MODEL_FILES]
    # Other data sets list their images in an images.txt too.
    return next((file for file in files if is_file(file) and _has_cameras(file)), None)


def _has_cameras(file: Path) -> bool:
    return file.stem != "images" or is_file(file.with_stem("cameras"))


def is_recording_file(path: Path) -> bool:
    return is_bag(path) or (path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir())
