"""A textured wall in closed form, and checks of frames against it. It shares no code with the readers."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from jvo.geometry.camera import Camera

CAMERA = Camera(fx=60.0, fy=62.0, cx=39.0, cy=30.5, width=80, height=60)
ONE_LINE = "60 62 39 30.5\n"
_WAVES = np.random.default_rng(0).uniform(-9, 9, (12, 3))


def pose(x=0.0, y=0.0, z=0.0, turn_deg=(0.0, 0.0, 0.0)):
    T = np.eye(4)
    T[:3, :3], T[:3, 3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix(), (x, y, z)
    return T


def walk(count=3):
    """Poses that move along and about every axis, so that no swap or mirror of axes goes unseen."""
    return np.array([pose(0.1 * k, -0.07 * k, 0.05 * k, (1.0 * k, 2.0 * k, -3.0 * k)) for k in range(count)])


def view(camera, T_world_camera):
    """The grey image and the depth of the wall at z = 2."""
    rays = camera.rays() @ T_world_camera[:3, :3].T
    depth = (2 - T_world_camera[2, 3]) / rays[..., 2]
    points = T_world_camera[:3, 3] + rays * depth[..., None]
    shade = np.sin((points @ _WAVES.T).astype(np.float32)).sum(axis=-1)
    return np.nan_to_num(128 + 20 * shade).clip(0, 255).round().astype(np.uint8), depth.astype(np.float32)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_bytes(content.encode())
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        assert cv2.imwrite(str(path), content)
    return path


def flat(level, width=80, height=60, dtype=np.uint8):
    return np.full((height, width), level, dtype)


def save_flat_frames(folder, count=3):
    """Frame k has the grey level k."""
    for k in range(count):
        save(folder / f"{k:06d}.png", flat(k))
    return folder


def levels(recording):
    return [int(frame.image[0, 0, 0]) for frame in recording.frames()]


def row(*values, separator=" "):
    return separator.join(str(value) for part in values for value in np.ravel(part).tolist()) + "\n"


def seven(T):
    """Position, and the quaternion with w last."""
    return np.concatenate([T[:3, 3], Rotation.from_matrix(T[:3, :3]).as_quat()])


def difference(a, b):
    return np.abs(np.squeeze(a).astype(float) - np.squeeze(b)).mean()


def warp_errors(recording, first, second):
    """The mean photometric error between two frames: as they are, and warped by depth and the true motion."""
    grey = recording.decoding(grey=True)
    a, b, (T, valid) = grey.frame(first), grey.frame(second), grey.true_poses()
    assert valid[[first, second]].all()
    motion = np.linalg.inv(T[second]) @ T[first]
    points = (grey.camera.rays() * a.depth[..., None]) @ motion[:3, :3].T + motion[:3, 3]
    points[a.depth == 0] = 0, 0, 1
    pixels = grey.camera.project(points).astype(np.float32)
    seen = (a.depth > 0) & ((pixels >= 0) & (pixels <= np.subtract(grey.size, 1))).all(axis=-1)
    warped = cv2.remap(b.image, pixels, None, cv2.INTER_LINEAR)
    return difference(a.image[seen], b.image[seen]), difference(a.image[seen], warped[seen])


def median_depth(recording, index=0):
    depth = recording.frame(index).depth
    return np.median(depth[depth > 0])
