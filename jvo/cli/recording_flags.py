"""The flags of every command that opens a recording."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvo.errors import UserError

if TYPE_CHECKING:
    from jvo.recordings import Recording


def add_recording_flags(parser: argparse.ArgumentParser, *, imu: bool = True) -> None:
    """`imu` is false for a command that has no use for one."""
    add = parser.add_argument_group("recording", "Known layouts need none of these.").add_argument
    add(
        "--calib",
        type=Path,
        action="append",
        metavar="FILE",
        help="the calibration, such as one line 'fx fy cx cy'; again for a right camera's or an IMU's",
    )
    add(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="the horizontal field of view, if there is no calibration; `track` refines it",
    )
    add("--depth-scale", type=float, metavar="N", help="stored depth units per metre: 1000 for millimetres")
    add("--baseline", type=float, metavar="M", help="metres between the left and the right camera")
    add("--start", type=int, metavar="N", help="the first frame, counted from 0")
    add("--stop", type=int, metavar="N", help="the frame to stop before")
    add("--stride", type=int, metavar="N", help="take every Nth frame")
    add("--colour", "--color", action="store_true", help="read KITTI's colour cameras, not the grey ones")
    add("--image-topic", metavar="TOPIC", help="a bag's images, or its left images")
    add("--depth-topic", metavar="TOPIC", help="a bag's depth images, or 'none'")
    add("--right-topic", metavar="TOPIC", help="a bag's right images, or 'none'")
    add("--truth-topic", metavar="TOPIC", help="a bag's true poses of the camera")
    if imu:
        add("--imu", type=Path, metavar="FILE", help="an IMU's samples: rows of 'time wx wy wz ax ay az'")
        add("--imu-topic", metavar="TOPIC", help="a bag's IMU, or its gyroscope")
        add("--no-imu", action="store_true", help="leave the recording's IMU out")
    else:
        parser.set_defaults(imu=None, imu_topic=None, no_imu=False)


def recording_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags, as keywords for `open_recording`."""
    topics = "image_topic", "depth_topic", "right_topic", "truth_topic", "imu_topic"
    named = {
        name: getattr(arguments, name) for name in ("calib", "depth_scale", "baseline", "colour", *topics)
    }
    if arguments.imu and arguments.no_imu:
        raise UserError("both --imu and --no-imu are given. Give one of them.")
    imu = False if arguments.no_imu else arguments.imu and str(arguments.imu.absolute())
    return {**named, "fov_deg": arguments.fov, "imu": imu}


def open_from_flags(path: Path, arguments: argparse.Namespace) -> "Recording":
    from jvo.recordings import open_recording

    recording = open_recording(path, **recording_options(arguments))
    return recording.select(arguments.start, arguments.stop, arguments.stride)


def given_recording_flags(arguments: argparse.Namespace) -> list[str]:
    """The flags of this group that were used, so that they can be refused where they would do nothing."""
    parser = argparse.ArgumentParser()
    add_recording_flags(parser)
    defaults = vars(parser.parse_args([]))
    return [f"--{name.replace('_', '-')}" for name in defaults if getattr(arguments, name) != defaults[name]]
