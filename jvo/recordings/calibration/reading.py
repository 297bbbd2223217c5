"""Recognises a calibration's form by its content."""

import re
from collections.abc import Sequence
from pathlib import Path

from jvo.errors import UserError
from jvo.files import is_file, read_text
from jvo.plain_yaml import LIMIT_BYTES, parse_yaml
from jvo.recordings.calibration.colmap import CAMERA_LINE, colmap_text_rig, read_colmap_binary
from jvo.recordings.calibration.keyed import Entries, is_opencv_pair, keyed_rig
from jvo.recordings.calibration.numeric import PROJECTION_LINE, kitti_rig, numeric_rig
from jvo.recordings.calibration.rig import Rig

_KEYED_SUFFIXES = (".yaml", ".yml", ".json")
_KEYED_LINE = re.compile(
    r"\A\s*\{|^(%YAML|(cam0|intrinsics|camera_?matrix|distortion_model|Camera1?\.fx)\s*:)",
    re.MULTILINE | re.IGNORECASE,
)
_ASSIGNMENT = re.compile(r"\b([A-Za-z_]\w*)(?:[ \t]*+[:=]|[ \t])[ \t]*+([^\s,;]+(?:,\d+)?)")  # fx = 525


def read_rig(paths: Sequence[Path], *, colour: bool = False) -> Rig:
    """One file, or two: the left and the right camera's, or OpenCV's intrinsics and extrinsics of a pair.

    `colour` chooses between the two pairs in a KITTI file.
    """
    if len(paths) not in (1, 2):
        raise UserError(f"{len(paths)} calibration files are given. Give one, or the left and the right one.")
    contents = [_read(path, colour) for path in paths]
    entries = [content for content in contents if isinstance(content, Entries)]
    if len(entries) == 2 and any(map(is_opencv_pair, entries)):
        return keyed_rig(Entries(f"{paths[0]} with {paths[1]}", entries[0].values | entries[1].values))
    rigs = [keyed_rig(content) if isinstance(content, Entries) else content for content in contents]
    return rigs[0] if len(rigs) == 1 else rigs[0].paired_with(rigs[1])


def _read(path: Path, colour: bool) -> Rig | Entries:
    if path.suffix.lower() == ".bin" and is_file(path):
        return read_colmap_binary(path)
    text = read_text(path, limit_bytes=LIMIT_BYTES)
    if path.suffix.lower() in _KEYED_SUFFIXES or _KEYED_LINE.search(text):
        return Entries(str(path), parse_yaml(_standard_yaml(text), str(path)))
    if PROJECTION_LINE.search(text) and re.search(r'^[ \t"]*P(_rect_0)?[03]\b', text, re.MULTILINE | re.I):
        return kitti_rig(path, colour=colour)
    if CAMERA_LINE.search(text):
        return colmap_text_rig(text, str(path))
    assigned = [(name.lower(), value) for name, value in _ASSIGNMENT.findall(re.sub(r"#.*", "", text))]
    if any(name == "fx" and value[0].isdigit() for name, value in assigned):
        if [name for name, _ in assigned].count("fx") > 1:
            raise UserError(f"{path}: gives 'fx' twice. Keep one camera in a file of this form.")
        return Entries(str(path), dict(assigned))
    return kitti_rig(path, colour=colour) if PROJECTION_LINE.search(text) else numeric_rig(path, text)


def _standard_yaml(text: str) -> str:
    """Mends what OpenCV, ROS's `echo` and JSON writers emit and YAML parsers refuse, line for line."""
    if text.lstrip().startswith("{"):
        return text.replace("\t", " ")
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE)
    text = re.sub(r"^([ \t]*\w+):\[", r"\1: [", text, flags=re.MULTILINE)
    return text.rstrip().removesuffix("\n---")
