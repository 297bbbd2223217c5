"""A video file, with the times and the rotation that its container gives."""

import contextlib
import itertools
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from jvo.errors import UserError
from jvo.recordings.images import MAX_PIXELS, turn_upright
from jvo.recordings.source import Source

# FFmpeg goes by a file's content, and its playlist formats would open other files or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,m4v,mjpeg,yuv4mpegpipe,gif,mxf,nut,ivf"
_FRAMES_CHECKED = 12  # Enough to meet reordered frames.
_ADVICE = "Copy the file again, or mend it with 'ffmpeg -i IN OUT.mp4'."


def read_video(path: Path) -> Source:
    video = Video(path)
    return Source(
        path=path, layout=f"video ({video.codec})", stamps=video.stamps, images=video, notes=video.notes
    )


def _decoded(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """The frames from the container's position on, without the half packet that ends a cut file."""
    for packet in container.demux(stream):
        if not packet.is_corrupt:
            yield from packet.decode()


class Video:
    """A stream that decodes onwards when it can, and otherwise from the key frame before the one wanted."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._reporting(str(path)):
            self._open()
            self.codec: str = self._stream.codec_context.name
            self._pts, self._key_indices, self.notes = self._index_packets()
            self._open()
            checked = [frame.pts for frame in itertools.islice(self._frames, _FRAMES_CHECKED)]
            self._seekable = bool(checked) and checked == self._pts[:_FRAMES_CHECKED].tolist()
            self._seekable &= self._container.format.name != "mpeg"  # It guesses times after a seek.
            if self._seekable:
                self.stamps = self._pts * float(self._stream.time_base or 1)
            else:  # A bare stream or an AVI with reordered frames has only a rate, and has to be counted.
                count = len(checked) + sum(1 for _ in self._frames)
                self.stamps = np.arange(count) / float(self._stream.guessed_rate or 25)
                self._key_indices = np.zeros(1, int)
            if not len(self.stamps):
                raise UserError(f"{path}: has no frame that can be decoded. {_ADVICE}")
            self._open()

    def name(self, index: int) -> str:
        return f"{self._path} (frame {index})"

    def read(self, index: int, *, grey: bool = False) -> np.ndarray:
        with self._lock, self._reporting(self.name(index)):
            frame = self._decode(index)
            components = frame.format.components
            if len(components) == 1 and not frame.format.has_palette:
                layout = "gray16le" if components[0].bits > 8 else "gray"
            else:
                layout = "gray" if grey else "rgb24"
            # The copy frees the decoder's buffer, and drops the padding of its rows.
            image = np.array(frame.to_ndarray(format=layout), order="C")
            return turn_upright(image.reshape(frame.height, frame.width, -1), round(frame.rotation / 90))

    def _open(self) -> None:
        if hasattr(self, "_close"):
            self._close()
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
        self._container = av.open(str(self._path.absolute()), options=options, metadata_errors="ignore")
        self._close: weakref.finalize = weakref.finalize(self, self._container.close)
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise UserError(f"{self._path}: has no video in it. Check that it is the right file.")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise UserError(f"{self._path}: is over the limit of {MAX_PIXELS:,} pixels a frame. Shrink it.")
        self._stream, self._frames = stream, _decoded(self._container, stream)
        self._next: int | None = 0  # The index that `_frames` gives next.

    def _index_packets(self) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
        """The frames' times in order, which are key frames, and notes. Nothing is decoded."""
        shown, keys, count = [], [], 0
        for packet in self._container.demux(self._stream):
            count += bool(packet.size)
            if packet.pts is not None and packet.size and not packet.is_corrupt:
                keys += [packet.pts] * packet.is_keyframe
                if keys and packet.pts >= keys[0] and not packet.is_discard:
                    shown.append(packet.pts)
        pts = np.unique(np.array(shown, np.int64))
        # Only MP4 states its count reliably: AVI's includes the frames that were dropped.
        stated = self._stream.frames if "mp4" in self._container.format.name else 0
        note = f"{self._path} seems cut short: it lists {stated} frames, and holds {len(pts)}."
        return pts, np.unique(np.searchsorted(pts, [*pts[:1], *keys])), (note,) if count < stated else ()

    def _decode(self, index: int) -> av.VideoFrame:
        key = int(np.searchsorted(self._key_indices, index, side="right")) - 1
        position, self._next = self._next, None  # After a failure, the next read starts afresh.
        frame = None
        if position is not None and self._key_indices[key] <= position <= index:
            frame = self._advance(position, index)
        # Some containers land after the time that is sought, so go further back, and at last to the start.
        for start in self._key_indices[max(key - 1, 0) : key + 1][::-1].tolist():
            if frame is None and start > 0:
                self._container.seek(int(self._pts[start]), stream=self._stream)
                self._frames = _decoded(self._container, self._stream)
                frame = self._advance(start, index)
        if frame is None:
            self._open()
            frame, self._next = self._advance(0, index), None
        if frame is None or frame.is_corrupt:
            raise UserError(f"{self.name(index)}: is damaged. {_ADVICE}")
        self._next = index + 1
        return frame

    def _advance(self, position: int, index: int) -> av.VideoFrame | None:
        if not self._seekable:
            return next(itertools.islice(self._frames, index - position, None), None)
        wanted = self._pts[index]
        frame = next((frame for frame in self._frames if frame.pts is not None and frame.pts >= wanted), None)
        return frame if frame is not None and frame.pts == wanted else None

    @staticmethod
    @contextlib.contextmanager
    def _reporting(name: str) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise UserError(f"{name}: cannot be decoded as a video ({error.strerror}). {_ADVICE}") from error
