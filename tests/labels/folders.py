"""Writes what `jvo track` would, from poses and states that a test chooses."""

import json

import numpy as np

from jvo.slam import results
from jvo.tracking.records import Estimate, Status


def write_tracked(
    folder, recording, T_world_camera=None, *, scale=None, states=None, deviations=None, **summary
):
    """With a `scale` the run is monocular. `states` and `deviations` are by frame, for those that differ."""
    poses = np.array(recording.true_poses()[0] if T_world_camera is None else T_world_camera)
    poses[:, :3, 3] *= scale or 1
    folder.mkdir(parents=True)
    numbers = range(10**6)[slice(*summary.get("selection", [None]))]
    with results.Results(folder, numbers, recording.stamps, metric=not scale) as written:
        for frame, pose in enumerate(poses):
            deviation = (deviations or {}).get(frame, 1e-3 * bool(frame))
            status = (states or {}).get(frame, Status.TRACKING)
            written.add_frame(Estimate(frame, status, pose, deviation**2 * np.eye(6), 99, False))
    usual = {"format_version": 1, "recording": str(recording.path), "metric_scale": not scale}
    (folder / results.SUMMARY).write_text(json.dumps(usual | summary))
    return folder
