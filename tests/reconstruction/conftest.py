"""Results that are written by hand, with true poses, so that no test here compiles the tracker."""

import dataclasses
import functools
import json
import shutil
from typing import NamedTuple

import numpy as np
import pytest

from jvo.config.schema import to_plain
from jvo.recordings import open_recording
from jvo.recordings.checksum import Checksum
from jvo.recordings.rendered import make_room, write_recording
from jvo.recordings.rendered.scene import CAMERA, pose
from jvo.slam import results
from jvo.tracking.records import Estimate, Status


class Walk(NamedTuple):
    room: object
    camera: object
    poses: np.ndarray
    folder: object


@pytest.fixture(scope="session")
def walk(tmp_path_factory):
    """Twelve frames with depth and right images, from a camera whose principal point is off its middle."""
    room, camera = make_room(3, size=(5, 2.6, 6)), dataclasses.replace(CAMERA, cx=166.3, cy=114.9)
    poses = np.array([pose(0.07 * k, -0.01 * k, 0.03 * k, -8, 1.5 * k, k) for k in range(12)])
    folder = write_recording(
        tmp_path_factory.mktemp("walk"), room, poses, camera, mode="stereo", baseline=0.2
    )
    shutil.move(write_recording(tmp_path_factory.mktemp("rgbd"), room, poses, camera) / "depth", folder)
    return Walk(room, camera, poses, folder)


@pytest.fixture
def result(walk, tmp_path):
    """Writes what `jvo track --no-loops` would if it made no error. Lost frames get a wrong pose."""

    def write(mode="mono", *, recording=walk.folder, poses=walk.poses, lost=(), **entries):
        (folder := tmp_path / "result").mkdir()
        opened = open_recording(recording).decoding(grey=True, depth=mode == "rgbd", right=mode == "stereo")
        with results.Results(folder, opened.numbers, opened.stamps, metric=mode != "mono") as written:
            for frame, T in enumerate(poses):
                status, T = (Status.LOST, T @ pose(x=0.3)) if frame in lost else (Status.TRACKING, T)
                known = {"covariance": np.eye(6), "inliers": 100, "is_keyframe": False}
                written.add_frame(Estimate(frame=frame, status=status, T_world_camera=T, **known))
        checksum = functools.reduce(Checksum.adding, opened.frames(), Checksum.start(opened))
        summary = {"format_version": results.FORMAT_VERSION, "recording": str(recording), "mode": mode}
        summary |= {"metric_scale": mode != "mono", "checksum": to_plain(checksum), **entries}
        (folder / results.SUMMARY).write_text(json.dumps(summary))
        return folder

    return write
