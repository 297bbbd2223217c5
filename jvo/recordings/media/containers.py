"""Opens a video file, and nothing that it refers to."""

from pathlib import Path
from typing import Any

import av

# FFmpeg goes by a file's content, and its playlist formats would open other files or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mjpeg,yuv4mpegpipe,gif,mxf,nut,ivf"
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless told. Later ones have no such key.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


def open_container(path: Path) -> av.container.InputContainer:
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    return av.open(str(path.absolute()), options=options, **_ANY_TAGS)
