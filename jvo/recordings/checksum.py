"""How a result or a cache can tell that a recording has changed: by its frames, or by its files."""

import dataclasses
import zlib
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from annotated_types import Ge

from jvo.recordings.recording import Frame, Recording
from jvo.support.files import is_file

_ROW_STEP = 4  # No change that matters spares these rows, and all of them would slow the tracker.


@dataclasses.dataclass(frozen=True)
class Checksum:
    """Covers the calibration, and the time and pixels of each frame that was added."""

    frames: Annotated[int, Ge(0)]
    channels: int
    crc32: int

    @classmethod
    def start(cls, recording: Recording) -> Self:
        intrinsics = () if recording.camera is None else recording.camera.intrinsics
        baseline = recording.baseline if recording.has_right else None
        return cls(0, recording.channels, zlib.crc32(np.array([*intrinsics, baseline or 0], "<f4").tobytes()))

    def adding(self, frame: Frame) -> Self:
        crc32 = zlib.crc32(np.array(frame.stamp).tobytes(), self.crc32)
        for plane in frame.image, frame.depth, frame.right:
            crc32 = crc32 if plane is None else zlib.crc32(plane[::_ROW_STEP].tobytes(), crc32)
        return dataclasses.replace(self, frames=self.frames + 1, crc32=crc32)


def imu_checksum(recording: Recording) -> int | None:
    """Of the IMU's samples and calibration, if there is one."""
    if (imu := recording.imu) is None:
        return None
    samples = imu.stamps, imu.angular_velocities, imu.accelerations
    parts = [part for part in (*samples, imu.time_offset, imu.noise, imu.T_camera_imu) if part is not None]
    return zlib.crc32(b"".join(np.array(part, "<f8").tobytes() for part in parts))


def stored_in(recording: Recording) -> list[Path]:
    """The recording's own file or folder, and any other folder that holds its images, as a list may name."""
    source = recording._decoder.source
    streams = [stream for stream in (source.images, source.rights, source.depths) if stream is not None]
    names = (Path(stream.name(index)) for stream in streams for index in range(len(source.stamps)))
    examples = {name.parent: name for name in names}
    folders = sorted(folder.resolve() for folder, name in examples.items() if is_file(name))
    return [recording.path, *(own for own in folders if recording.path.resolve() not in (own, own.parent))]
