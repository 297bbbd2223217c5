"""The camera that a recording is tracked with, where it came from, and what the user should know of it."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.mapping.map import Map
from jvo.recordings import Recording
from jvo.recordings.stored_rig import Guess, Origin, first_guess
from jvo.slam.config import SlamConfig
from jvo.tracking.sensors.rig import Mode

_ORIGINS = {
    "calibration": "the calibration's",
    "fov": "--fov's",
    "exif": "the EXIF data's",
    "container": "the video's metadata's",
    "default": "a usual camera's",
}


class Calibration(NamedTuple):
    recording: Recording  # Its frames are undistorted with `camera`.
    guess: Guess  # What was given or assumed, before any image was seen.
    estimated: bool = False  # False if the guess is a calibration that is kept.
    focal_deviation: float | None = None  # As a share of it. None unless the motion has shown it.
    provisional: bool = False  # Whether the whole recording's map is still to refine it.
    contradiction: Camera | None = None  # What the undistorted frames show against a camera that is kept.
    seconds: float = 0.0  # That the estimate has taken, without compiling.

    @property
    def camera(self) -> Camera:
        """Of the frames as stored."""
        camera = self.recording.stored_camera
        assert camera is not None
        return camera


def calibrate(
    recording: Recording,
    mode: Mode = "mono",
    *,
    config: SlamConfig | None = None,
    mask: Path | None = None,
    refine: bool = False,
    provisional: bool = False,
) -> Calibration:
    """Estimates the camera of a recording that has no calibration, by tracking parts of it.

    Args:
        mode: As for `Tracker`. A stereo pair's camera is kept.
        mask: A picture for `Recording.read_mask`.
        refine: Takes a calibration for a first guess too.
        provisional: Stops as soon as the camera is good enough to track with.
    """
    guess = first_guess(recording)
    if not is_estimated(recording, mode, refine=refine):
        return Calibration(recording, guess)
    from jvo.slam.self_calibration import probe  # Odometry alone starts without SciPy's sparse matrices.

    start = Calibration(recording.with_camera(guess.camera), guess, estimated=True, provisional=provisional)
    return probe(start, mode, config or SlamConfig(), mask)


def is_estimated(recording: Recording, mode: Mode, *, refine: bool) -> bool:
    if mode != "stereo":
        return refine or not recording.calibrated
    if refine:
        raise UserError("a stereo pair cannot be refined. Give --mode mono to refine its left camera.")
    recording.require_camera()
    return False


def with_fixed_lens(config: SlamConfig) -> SlamConfig:
    """A distortion that each window learned for itself would hide the camera's."""
    return dataclasses.replace(config, sensors=dataclasses.replace(config.sensors, learn_distortion=False))


def reviewed(calibration: Calibration, map_: Map) -> tuple[Calibration, Map]:
    """Refines a provisional camera with the whole recording's map, or checks one that is kept against it."""
    from jvo.slam import self_calibration

    if calibration.provisional:
        return self_calibration.refined(calibration, map_)
    if calibration.estimated:
        return calibration, map_
    seen = self_calibration.contradiction(map_, calibration.recording.require_camera())
    return calibration._replace(contradiction=seen), map_


def as_json(calibration: Calibration, tracked_with: Camera, mode: Mode) -> dict[str, Any]:
    """The `camera` of `summary.json`. `tracked_with` is the odometry's, from before the map refined it."""
    camera, notes = calibration.camera, []
    if calibration.estimated:
        notes.append(_estimate_note(calibration))
    if (contradiction := calibration.contradiction) is not None:
        notes.append(_contradiction_note(calibration.recording.require_camera(), contradiction, mode))
    return kept_as_json(camera, calibration.guess.origin) | {
        "source": "images" if calibration.focal_deviation else calibration.guess.origin,
        "focal_deviation": calibration.focal_deviation,
        "tracked_with": dataclasses.asdict(tracked_with) if calibration.estimated else None,
        "notes": notes,
    }


def kept_as_json(camera: Camera, origin: Origin) -> dict[str, Any]:
    """The same for a camera that is used as it was given."""
    return {
        **dataclasses.asdict(camera),
        "fov_deg": _fov_deg(camera),
        "source": origin,
        "first_guess": origin,
        "focal_deviation": None,
        "tracked_with": None,
        "notes": [],
    }


def _estimate_note(calibration: Calibration) -> str:
    camera, (guess, origin) = calibration.camera, calibration.guess
    if calibration.focal_deviation is None:
        return (
            f"This motion cannot show the focal length, so it stays {_ORIGINS[origin]}: "
            f"{_described(camera)}. If that is wrong, so is the path. Give --fov or --calib, or record some "
            "turns while moving."
        )
    return (
        f"The focal length is estimated as {_described(camera)}, give or take "
        f"{calibration.focal_deviation:.1%}. The first guess was {_ORIGINS[origin]}, {_described(guess)}."
    )


def _contradiction_note(pinhole: Camera, seen: Camera, mode: Mode) -> str:
    """Both cameras are of the undistorted frames."""
    share, flags = seen.fx / pinhole.fx - 1, "--mode mono " * (mode == "stereo") + "--refine-calib"
    return (
        "The images contradict the calibration, which is kept. They show a focal length about "
        f"{abs(share):.0%} {'longer' if share > 0 else 'shorter'}, and a view {_fov_deg(seen):.0f} degrees "
        f"wide where it gives {_fov_deg(pinhole):.0f}. Run again with {flags} to estimate the camera."
    )


def _described(camera: Camera) -> str:
    return f"{camera.fx:.1f} pixels ({_fov_deg(camera):.0f} degrees wide)"


def _fov_deg(camera: Camera) -> float:
    """Across the middle row. Where a lens model has no ray at the edge, as far as it has one."""
    pixels = np.column_stack([np.linspace(-0.5, camera.width - 0.5, 65), np.full(65, camera.cy)])
    angles = np.arctan(camera.unproject(pixels)[:, 0])
    return math.degrees(np.nanmax(angles) - np.nanmin(angles))
