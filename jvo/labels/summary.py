"""What the `summary.json` of `jvo track` says of the frames that were tracked, and how to open them again."""

import contextlib
import math
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jvo.config.schema import build, convert
from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.recordings import Recording, open_recording
from jvo.recordings.calibration.rig import make_camera
from jvo.recordings.checks import Corrections
from jvo.recordings.checksum import Checksum
from jvo.slam import results
from jvo.support.files import exists, read_text
from jvo.support.plain_json import parse_json

ADVICE = "Restore it, or run `jvo track` again."

_Mode = Literal["mono", "stereo", "rgbd"]  # The tracker's own would import JAX.
_Vector = tuple[float, float, float]
_NUMBER, _TEXT = (int, float), (str,)
_OPTIONS = {
    **dict.fromkeys(["fov_deg", "depth_scale", "baseline"], _NUMBER),
    **dict.fromkeys(["image_topic", "depth_topic", "right_topic", "truth_topic", "imu_topic"], _TEXT),
    "imu": (str, bool),
    "calib": (list,),
    "colour": (bool,),
}


class CameraEstimate(NamedTuple):
    """Both are of the frames as stored."""

    tracked_with: Camera
    final: Camera


class Summary(NamedTuple):
    folder: Path
    recording: Path
    options: dict[str, Any]  # Of `open_recording`.
    selection: slice
    restarts: set[int]  # The frames that start a map.
    metric: bool
    mode: _Mode | None
    mask: Path | None
    closed_loops: bool
    interrupted: bool
    corrections: Corrections
    checksum: Checksum | None  # The first format has none.
    gravity: _Vector | None  # Pointing down, in the trajectory's frame.
    refine_calib: bool
    estimate: CameraEstimate | None  # None where the recording's own camera was kept.

    def open(self, **overrides: Any) -> Recording:
        """All of the recording, with the poses' camera and no corrections.

        `overrides` replace the stored options.
        """
        recording = self.open_as_given(**overrides)
        if self.estimate is None or overrides.keys() & {"calib", "fov_deg"}:
            return recording
        return recording.with_camera(self.estimate.final)

    def as_tracked(self, recording: Recording) -> Recording:
        """With the frames that the checksum covers: those from before the map refined their camera."""
        return recording.with_camera(self.estimate.tracked_with) if self.estimate else recording

    def open_as_given(self, **overrides: Any) -> Recording:
        """As `jvo track` opened it, before it estimated anything."""
        if not exists(self.recording):
            raise UserError(
                f"{self.folder}: was tracked from {self.recording}, which is not there now. Put it back, or "
                f'correct "recording" in {results.SUMMARY}.'
            )
        if overrides.keys() & {"calib", "fov_deg"}:
            overrides = {"calib": None, "fov_deg": None} | overrides
        try:
            return open_recording(self.recording, **self.options | overrides)
        except UserError as error:
            raise UserError(f"{self.folder}: its recording cannot be opened again. {error}") from error


def read_summary(folder: Path) -> Summary:
    path = folder / results.SUMMARY
    if not path.is_file():
        raise UserError(f"{path}: is missing, so the tracking did not finish. Run `jvo track` again.")
    stored = parse_json(read_text(path, limit_bytes=16 * 2**20), path)
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError, OverflowError):
        if stored["format_version"] > results.FORMAT_VERSION:
            raise UserError(f"{path}: was written by a later jvo. Update this one.")
        if stored.get("live"):
            raise UserError(f"{folder}: was tracked live, so its frames are gone. Track a recording instead.")
        with contextlib.suppress(UserError):
            if summary := _checked(folder, stored):
                return summary
    raise UserError(f"{path}: is damaged, or `jvo track` did not write it. {ADVICE}")


def _checked(folder: Path, stored: dict[str, Any]) -> Summary | None:
    options = {k: v for k, v in stored.get("recording_options", {}).items() if v is not None}
    start, stop, stride = selection = stored.get("selection", [None] * 3)
    gravity = convert(_Vector | None, (stored.get("imu") or {}).get("gravity"), "gravity", {})
    if not (
        all(isinstance(value, _OPTIONS[name]) for name, value in options.items())
        and all(isinstance(name, str) for name in options.get("calib", ()))
        and options.get("imu") is not True
        and all(isinstance(number, int | None) for number in selection)
        and (stride is None or stride > 0)
        and isinstance(stored["metric_scale"], bool)
        and (gravity is None or 1e-9 < math.hypot(*gravity) < 1e9)
    ):
        return None
    return Summary(
        folder=folder,
        recording=folder / stored["recording"],  # Absolute, unless the user has corrected it.
        options=options,
        selection=slice(start, stop, stride),
        restarts=set(stored.get("restarts", ())),
        metric=stored["metric_scale"],
        mode=convert(_Mode | None, stored.get("mode"), "mode", {}),
        mask=folder / stored["mask"] if stored.get("mask") else None,
        closed_loops=bool(stored.get("map_keyframes")),
        interrupted=bool(stored.get("interrupted")),
        corrections=build(Corrections, stored.get("rig", {}).get("corrections")),
        checksum=build(Checksum, stored["checksum"]) if "checksum" in stored else None,
        gravity=gravity,
        refine_calib=bool(stored.get("refine_calib")),
        estimate=_camera_estimate(stored.get("camera") or {}),
    )


def _camera_estimate(stored: dict[str, Any]) -> CameraEstimate | None:
    if not stored.get("tracked_with"):
        return None
    return CameraEstimate(_camera(stored["tracked_with"]), _camera(stored))


def _camera(stored: dict[str, Any]) -> Camera:
    intrinsics, size = (
        [stored[name] for name in ("fx", "fy", "cx", "cy")],
        [stored["width"], stored["height"]],
    )
    return make_camera("camera", intrinsics, stored["distortion"], model=stored["model"], size=size)
