"""Tracks 5,000 frames of a camera that circles a room, and prints time and memory for each thousand.

    .venv/bin/python -m experiments.tracking_endurance [--mode rgbd] [--frames 5000]

The run goes through `jvo track`'s own loop and files. One lap is rendered, and the other frames link to it.
Memory is the process's resident size, which Linux reports.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from experiments.tracking_scenes import CAMERA, pose
from jvo.recordings import Frame, open_recording
from jvo.recordings.rendered import make_room, write_recording
from jvo.tracking import Estimate, Tracker
from jvo.tracking.run import track_recording

LAP, STRETCH = 200, 1000


def write_laps(folder: Path, mode: str, frames: int) -> None:
    angles = 2 * np.pi * np.arange(LAP) / LAP
    lap = np.array(
        [pose(x=0.7 * np.sin(angle), z=0.7 * np.cos(angle), yaw=np.degrees(angle)) for angle in angles]
    )
    write_recording(folder, make_room(0), lap, CAMERA, mode=mode)
    for name in "times.txt", "groundtruth.txt":
        (folder / name).unlink()
    for stream in filter(Path.is_dir, folder.iterdir()):
        files = sorted(stream.iterdir())
        for index in range(LAP, frames):
            (stream / f"{index:06d}{files[0].suffix}").symlink_to(files[index % LAP])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", default="rgbd")
    parser.add_argument("--frames", type=int, default=5000)
    options = parser.parse_args()
    clock = [time.process_time()]

    def watch(_: Tracker, frame: Frame, estimate: Estimate) -> None:
        if frame.index % STRETCH == 0:
            clock.append(time.process_time())
        if frame.index % STRETCH == STRETCH - 1:
            resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            milliseconds = 1000 * (time.process_time() - clock[-1]) / STRETCH
            print(
                f"to frame {frame.index + 1}: {milliseconds:.2f} ms of processor time a frame, "
                f"{resident / 1e6:.0f} MB"
            )

    with tempfile.TemporaryDirectory() as work:
        write_laps(Path(work, "laps"), options.mode, options.frames)
        recording = open_recording(Path(work, "laps"))
        print(
            track_recording(
                recording, options.mode, Path(work, "out"), mask=None, watch=watch, began=time.perf_counter()
            )
        )


if __name__ == "__main__":
    main()
