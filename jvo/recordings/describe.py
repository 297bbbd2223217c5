"""What `jvo info` says of a recording."""

import numpy as np

from jvo.errors import UserError
from jvo.recordings.checks import check_rig
from jvo.recordings.decoder import DepthScaleError
from jvo.recordings.folders.sidecars import ACTIONS
from jvo.recordings.imu.checks import sample_rate
from jvo.recordings.imu.samples import Imu
from jvo.recordings.recording import Recording
from jvo.trajectory.poses import path_distances

_SAMPLED_FRAMES = 9
_USUAL_DEPTH_METRES = (0.2, 100.0)


def describe_recording(recording: Recording) -> list[tuple[str, str]]:
    """Names and values. A few frames across the recording are decoded, which also checks them."""
    indices = np.unique(np.linspace(0, len(recording) - 1, _SAMPLED_FRAMES).astype(int)).tolist()
    depths, faults = _sample(recording, indices)
    width, height = recording.size
    rows = [
        ("layout", recording.layout),
        ("frames", str(len(recording))),
        ("rate", _rate(recording)),
        ("size", f"{width}x{height}, {'grey' if recording.channels == 1 else 'colour'}"),
        ("camera", _camera(recording)),
        ("baseline", _baseline(recording)),
        ("depth", _depth(recording, depths)),
        *(("IMU", text) for text in _imu(recording.imu)),
        ("ground truth", _truth(recording)),
        *(("rig", text) for text in _rig(recording)),
    ]
    if recording.actions is not None:
        counts = np.bincount(recording.actions, minlength=len(ACTIONS))
        rows.append(("actions", ", ".join(f"{n} {name}" for n, name in zip(counts, ACTIONS, strict=True))))
    return rows + [("note", note) for note in (*faults, *recording.notes, *recording.imu_notes)]


def _rate(recording: Recording) -> str:
    if not recording.timed:
        return "unknown: the stamps are frame numbers"
    steps = np.diff(recording.stamps)
    if not len(steps):
        return "unknown: there is one frame"
    gap = f"; the longest gap is {steps.max():.3g} s" if steps.max() > 2.5 * np.median(steps) else ""
    return f"{1 / steps.mean():.4g} Hz over {steps.sum():.2f} s{gap}"


def _camera(recording: Recording) -> str:
    if (camera := recording.camera) is None:
        return "unknown: `jvo track` estimates it, or give --calib FILE"
    fov_deg = np.degrees(2 * np.arctan(camera.width / 2 / camera.fx))
    return (
        f"fx {camera.fx:g}, fy {camera.fy:g}, cx {camera.cx:g}, cy {camera.cy:g}; {fov_deg:.0f} degrees wide"
    )


def _baseline(recording: Recording) -> str:
    if not recording.has_right:
        return "none: there is one camera"
    return f"{recording.baseline:.4f} m" if recording.baseline else "unknown: give --baseline METRES"


def _sample(recording: Recording, indices: list[int]) -> tuple[list[np.ndarray] | DepthScaleError, list[str]]:
    """The depth of these frames, and what is wrong with any of them. If all are wrong, that is an error."""
    depths, faults = [], []
    for index in indices:
        try:
            depths.append(recording.frame(index).depth)
        except DepthScaleError as error:  # The images still get their check.
            return error, _sample(recording.decoding(depth=False), indices)[1]
        except UserError as error:
            faults.append(error)
    if not depths:
        raise faults[0]
    return [depth for depth in depths if depth is not None], list(map(str, faults))


def _depth(recording: Recording, depths: list[np.ndarray] | DepthScaleError) -> str:
    if isinstance(depths, DepthScaleError):
        return f"unit unknown. {depths}"
    if not recording.has_depth:
        return "none"
    sampled = np.array([depth[::2, ::2] for depth in depths])
    if not sampled.any():
        return f"no readings in the {len(depths)} frames sampled"
    median = float(np.median(sampled[sampled > 0]))
    doubt = "" if _USUAL_DEPTH_METRES[0] < median < _USUAL_DEPTH_METRES[1] else "; check --depth-scale"
    return f"median {median:.3f} m; {np.mean(sampled > 0):.0%} of pixels have a reading{doubt}"


def _rig(recording: Recording) -> list[str]:
    """What `jvo track` would correct, or refuse, in each mode that uses a second sensor."""
    modes = ["rgbd"] * recording.has_depth + ["stereo"] * bool(recording.has_right and recording.camera)
    said = list[str]()
    for mode in modes or ["mono"]:
        try:
            said += [f"for tracking, {note}" for note in check_rig(recording, mode)[1].notes]
        except UserError as error:
            said.append(f"cannot be tracked in {mode} mode. {error}")
    return list(dict.fromkeys(said))


def _imu(imu: Imu | None) -> list[str]:
    if imu is None:
        return ["none"]
    if imu.unusable:
        return [f"cannot be used. {imu.unusable}"]
    place = "its rotation from the camera is unknown"
    if imu.T_camera_imu is not None:
        distance = np.linalg.norm(imu.T_camera_imu[:3, 3])
        place = f"{distance:.3f} m from the camera" if distance else "its rotation from the camera is known"
    clock = [f"its clock is {1e3 * imu.time_offset:+.1f} ms from the camera's"] * bool(imu.time_offset)
    return [
        f"{len(imu.stamps)} samples at {sample_rate(imu.stamps):.4g} Hz, from {imu.origin}",
        "; ".join([place, f"its noise is {'stated' if imu.noise else 'not stated'}", *clock]),
    ]


def _truth(recording: Recording) -> str:
    if recording.truth is None or recording.truth.stamps is None:
        return "none"
    if not recording.truth.has_rotations:
        return f"{len(recording.truth)} positions, with no rotations"
    T_world_camera, valid = recording.true_poses()
    covered = f"{len(recording.truth)} poses, which cover {valid.sum()} of the {len(recording)} frames"
    if valid.any():
        return f"{covered}; a path of {path_distances(T_world_camera[valid, :3, 3])[-1]:.2f} m"
    spans = [f"{stamps[0]:.3f} to {stamps[-1]:.3f}" for stamps in (recording.truth.stamps, recording.stamps)]
    return f"{covered}: they run from {spans[0]}, and the frames from {spans[1]}"
