"""The pictures of an evaluation, and the files that `jvo test --out` writes."""

import io
import json
from collections.abc import Iterator, Mapping

import numpy as np

from jvo.report import page
from jvo.report.odometry import angle_picture, box_picture
from jvo.report.training import score_rows, score_table
from jvo.report.trajectories import drift_picture, path_picture
from jvo.tasks.sequences.metrics import (
    Scored,
    describe_path,
    describe_pooled,
    headline,
    pooled_drift,
    pooled_errors,
)
from jvo.tasks.sequences.motion import angles_from_rotation
from jvo.trajectory.files.formats import trajectory_text

FORMAT_VERSION = 1
_PICTURED_PATHS = 2
_ERROR_COLUMNS = "stamp,x,y,z,angle_y_deg,angle_x_deg,angle_z_deg"
_BOXES = {
    "ate": "ATE (m)",
    "ate_rotation_deg": "ATE (deg)",
    "rel_trans_perc": "relative error (%)",
    "rel_rot_deg_per_m": "relative error (deg/m)",
}


def pictures(paths: Mapping[str, Scored]) -> dict[str, page.Picture]:
    """The few that every evaluation has."""
    longest = sorted(paths, key=lambda name: -len(paths[name].truth))[:_PICTURED_PATHS]
    return dict(_path(name, paths[name]) for name in longest)


def files(
    title: str, paths: Mapping[str, Scored], baselines: Mapping[str, Mapping[str, float]], speed: float
) -> dict[str, str]:
    """`speed` is in frames per second."""
    record = {
        "format_version": FORMAT_VERSION,
        "frames_per_second": speed,
        "pooled": describe_pooled(list(paths.values())),
        "paths": {name: describe_path(path) for name, path in paths.items()},
    }
    texts = {
        "metrics.json": json.dumps(record, indent=2) + "\n",
        "report.html": page.page(title, _blocks(paths, baselines)),
    }
    for name, path in paths.items():
        for role, trajectory in (("estimate", path.estimate), ("truth", path.truth)):
            for format in ("kitti", "tum"):
                texts[f"{name}.{role}.{format}.txt"] = "".join(trajectory_text(trajectory, format))
        texts[f"{name}.errors.csv"] = _error_table(path)
    return texts


def _blocks(paths: Mapping[str, Scored], baselines: Mapping[str, Mapping[str, float]]) -> Iterator[page.Html]:
    every = list(paths.values())
    yield from (page.heading("All paths, pooled"), score_table(pooled := headline(every), baselines))
    header, *rows = score_rows(pooled, {name: headline([path]) for name, path in paths.items()})
    by_path = list(zip(["path", "pooled", *header[2:]], *rows, strict=True))
    yield from (page.heading("Each path"), page.table(by_path[0], by_path[1:]))
    if drift := pooled_drift(every):
        yield page.picture(
            drift_picture({"model": drift}), "KITTI drift by the segment's length, with no alignment."
        )
    else:
        yield page.paragraph("KITTI drift is not defined: no path is over 100 m long.")
    errors = {name: pooled_errors([path]) for name, path in paths.items()}
    boxes = {label: {name: own.get(key, ()) for name, own in errors.items()} for key, label in _BOXES.items()}
    yield page.picture(box_picture(boxes), "Errors after Sim(3) alignment: quartiles, and the whole range.")
    for name, path in paths.items():
        caption, pixels = _path(name, path)
        true, estimated = (angles_from_rotation(own.T_world_camera[:, :3, :3]) for own in path[:2])
        yield from (page.heading(name), page.picture(pixels, caption))
        yield page.picture(angle_picture(true, estimated), "Y-X-Z angles in the first frame.")


def _path(name: str, path: Scored) -> tuple[str, page.Picture]:
    return f"The path of {name}, in metres, with no alignment", path_picture(
        {"model": path.estimate}, path.truth
    )


def _error_table(path: Scored) -> str:
    """Each aligned pose's error, in the axes of the truth's first frame."""
    T_true, T = path.truth.T_world_camera, path.alignment.apply(path.estimate.T_world_camera)
    angles_deg = np.degrees(angles_from_rotation(T[:, :3, :3] @ T_true[:, :3, :3].mT))
    rows, text = np.column_stack([path.truth.stamps, (T - T_true)[:, :3, 3], angles_deg]), io.StringIO()  # type: ignore[list-item]
    np.savetxt(text, rows, "%.6f", ",", header=_ERROR_COLUMNS, comments="")
    return text.getvalue()
