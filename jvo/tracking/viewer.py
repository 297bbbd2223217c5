"""Shows a run in Rerun while it goes."""

from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from jvo.errors import UserError, import_extra
from jvo.geometry.camera import Camera
from jvo.tracking.estimate import Estimate
from jvo.tracking.tracker import Tracker


class Viewer:
    """Opens Rerun's window or, given a file, records into that for later."""

    def __init__(self, camera: Camera, file: Path | None) -> None:
        self._rerun = rerun = import_extra("rerun", "rerun")
        self._stream = rerun.RecordingStream("jvo track")
        try:
            if file is None:
                self._stream.spawn()
            else:
                self._stream.save(file)
        except RuntimeError as error:
            raise UserError(f"Rerun could not start ({error}). With no display, use --rerun-file.") from error
        self._stream.log("world", rerun.ViewCoordinates.RDF, static=True)
        lens = rerun.Pinhole(image_from_camera=camera.matrix, width=camera.width, height=camera.height)
        self._stream.log("world/camera/image", lens, static=True)
        self._path = [np.zeros(3)]

    def show(
        self, tracker: Tracker, estimate: Estimate, image: UInt8[np.ndarray, "height width channels"]
    ) -> None:
        rerun, log, pose = self._rerun, self._stream.log, estimate.T_world_camera
        self._stream.set_time("frame", sequence=estimate.frame)
        log("world/camera", rerun.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
        log("world/camera/image", rerun.Image(image))
        log("world/camera/image/tracks", rerun.LineStrips2D(tracker.matches(), colors=(0, 255, 0)))
        log("inliers", rerun.Scalars(estimate.inliers))
        log("state", rerun.TextDocument(estimate.status.name.lower()))
        if estimate.is_keyframe:
            log("world/landmarks", rerun.Points3D(tracker.landmarks()))
        # The path goes out in pieces, or each frame would send all of it again.
        self._path = [*(self._path if estimate.frame % 100 else self._path[-1:]), pose[:3, 3]]
        log(f"world/path/{estimate.frame // 100}", rerun.LineStrips3D([self._path], colors=(255, 160, 0)))

    def close(self) -> None:
        self._stream.disconnect()
