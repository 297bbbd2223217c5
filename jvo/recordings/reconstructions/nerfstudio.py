"""The poses in `transforms.json`, of nerfstudio and Instant NGP: `T_world_camera` in OpenGL's axes."""

from pathlib import Path

import numpy as np

from jvo.errors import UserError
from jvo.recordings.calibration.nerfstudio import frames_of, image_name, read_transforms
from jvo.recordings.reconstructions.model import Model, plain_name

T_OPENGL_OPTICAL = np.diag([1.0, -1.0, -1.0, 1.0])  # There y is up, and the camera looks along -z.
_FROM_COLMAP = ("applied_transform", "aabb_scale", "colmap_im_id")  # Keys that its converters write.


def read_nerfstudio(file: Path) -> Model:
    top = read_transforms(file)
    frames = frames_of(top)
    if not frames or not all(frame.find("file_path") for frame in frames):
        raise UserError(f"{file}: needs 'frames', each with a 'file_path' and a 'transform_matrix'.")
    names = [plain_name(image_name(frame)) for frame in frames]
    depths = [frame.text("depth_file_path", "depth_path") for frame in frames]
    metres_per_unit = top.number("integer_depth_scale", "depth_unit_scale_factor", default=0)
    from_colmap = top.find(*_FROM_COLMAP) or frames[0].find(*_FROM_COLMAP)
    return Model(
        kind="nerfstudio's transforms",
        file=file,
        calibration=file,
        root=file.parent,
        names=names,
        T_world_camera=np.array([frame.pose("transform_matrix") for frame in frames]) @ T_OPENGL_OPTICAL,
        metric=top.text("metric_scale").lower() == "true" or not from_colmap,  # jvo's exports have both.
        depth_of={name: plain_name(depth) for name, depth in zip(names, depths, strict=True) if depth},
        depth_scale=1 / metres_per_unit if metres_per_unit > 1e-9 else 1000.0,
    )
