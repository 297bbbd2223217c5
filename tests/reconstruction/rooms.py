"""Scores a reconstruction against the rendered room that it shows. The benchmark uses this too."""

import numpy as np
from scipy.spatial import KDTree

from jvo.recordings.rendered import render


def read_ply(path):
    """Points, colours and triangles."""
    header, body = path.read_bytes().split(b"end_header\n", 1)
    count = int(header.split(b"element vertex ")[1].split()[0])
    vertices = np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)], count)
    faces = np.frombuffer(body, [("length", "u1"), ("corners", "<i4", 3)], offset=vertices.nbytes)
    assert (faces["length"] == 3).all() and (
        f"element face {len(faces)}\n".encode() in header or not len(faces)
    )
    return vertices["xyz"].astype(float), vertices["rgb"], faces["corners"]


def distances_to(room, points):
    """From each point to the nearest face of a box, in closed form."""
    nearest = np.full(len(points), np.inf)
    for centre, half_size, yaw in zip(room.centres, room.half_sizes, room.yaws, strict=True):
        cos, sin = np.cos(yaw), np.sin(yaw)
        beyond = np.abs((points - centre) @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) - half_size
        signed = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(1).clip(max=0)
        nearest = np.minimum(nearest, np.abs(signed))
    return nearest


def seen_surface(room, T_world_camera, camera, cell=0.03):
    """A true point in each cell that any frame sees, so that equal areas count alike."""
    rays, cells = camera.rays().astype(np.float32), {}
    for pose in T_world_camera:
        points_camera = (rays * np.asarray(render(room, pose, rays)[1])[..., None])[::2, ::2].reshape(-1, 3)
        points = points_camera @ pose[:3, :3].T + pose[:3, 3]
        codes, rows = np.unique(np.floor(points / cell) @ [1, 2**16, 2**32], return_index=True)
        cells.update(zip(codes.tolist(), points[rows].tolist(), strict=True))
    return np.array(list(cells.values()))


def covered(surface, points, metres):
    """The share of the true surface that has one of the points within that distance."""
    return float(np.isfinite(KDTree(points).query(surface, distance_upper_bound=metres)[0]).mean())
