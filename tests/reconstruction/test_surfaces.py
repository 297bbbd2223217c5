"""`jvo export --format cloud|mesh`, held against the rendered room."""

import json

import numpy as np
import pytest

from jvo.geometry.camera import Camera
from jvo.mapping.map import Frames, Keyframes, empty_map
from jvo.mapping.storage import save_map
from jvo.reconstruction import tsdf
from jvo.reconstruction.meshing import extract_mesh
from jvo.reconstruction.semi_dense import VoxelGrid
from jvo.recordings.rendered import render
from jvo.recordings.rendered.scene import pose
from tests.reconstruction.rooms import covered, distances_to, read_ply, seen_surface

pytestmark = pytest.mark.slow


def exported(jvo, folder, format, *flags):
    status, _, error = jvo("export", folder, "--format", format, "--out", folder / "out", *flags)
    assert status == 0, error
    return read_ply(folder / "out" / f"{format}.ply")


def colour_error(walk, points, colours):
    """The median difference from what the first camera sees in each point's direction."""
    image = 255 * np.asarray(render(walk.room, walk.poses[0], walk.camera.rays().astype(np.float32))[0])
    x, y = np.rint(walk.camera.project(points @ walk.poses[0, :3, :3])).astype(int).T
    inside = (x >= 0) & (x < walk.camera.width) & (y >= 0) & (y < walk.camera.height)
    return np.median(np.abs(image[y[inside], x[inside]] - colours[inside]))


def test_depth_gives_a_coloured_mesh_of_what_was_seen(jvo, walk, result):
    points, colours, triangles = exported(jvo, result("rgbd"), "mesh")
    assert (np.quantile(distances_to(walk.room, points), [0.5, 0.95]) < [0.001, 0.012]).all()
    assert covered(seen_surface(walk.room, walk.poses[1:-1], walk.camera), points, 0.02) > 0.9
    assert colour_error(walk, points, colours) < 8
    a, b, c = points[triangles.T]
    assert (np.einsum("ni,ni->n", np.cross(b - a, c - a), walk.poses[6, :3, 3] - a) > 0).mean() > 0.95


def test_stereo_gives_a_cloud_in_voxels_of_the_size_asked_for(jvo, walk, result):
    points, _, triangles = exported(jvo, result("stereo"), "cloud", "--voxel", 0.04)
    assert np.quantile(distances_to(walk.room, points), 0.8) < 0.04 and not len(triangles)
    assert covered(seen_surface(walk.room, walk.poses[1:-1], walk.camera), points, 0.06) > 0.7
    assert (np.abs(points / 0.04 - np.rint(points / 0.04)) < 1e-3).sum(
        1
    ).mean() > 1.99  # On the grid's edges.


def test_one_camera_gives_a_semi_dense_cloud(jvo, walk, result):
    points, colours, _ = exported(jvo, result(), "cloud")
    assert len(points) > 10_000 and np.quantile(distances_to(walk.room, points), 0.9) < 0.06
    assert colour_error(walk, points, colours) < 8


def test_depth_takes_the_unit_of_a_monocular_map(jvo, walk, result):
    doubled, zero, one = walk.poses.copy(), np.zeros(1, int), np.ones(1)
    doubled[:, :3, 3] *= 2
    folder = result("rgbd", poses=doubled, metric_scale=False, map_keyframes=1)
    S = np.diag([2.0, 2, 2, 1])[None]
    keyframes = Keyframes(
        zero, zero, zero, S, one > 0, one, np.ones((1, 4)), np.ones((1, 2), int), one, np.zeros((1, 3))
    )
    frames = Frames(np.arange(12) / 10, np.zeros(12, int), walk.poses)
    save_map(folder / "map.npz", empty_map()._replace(keyframes=keyframes, frames=frames))
    points, *_ = exported(jvo, folder, "cloud", "--voxel", 0.1, "--spacing", 4)
    assert np.median(distances_to(walk.room, points / 2)) < 0.003
    assert not json.loads((folder / "out/cloud.json").read_text())["metric_scale"]


@pytest.mark.parametrize(("voxel", "message"), [(0.02, "Give a larger --voxel"), (1e-5, "gives no surface")])
def test_voxels_that_are_too_small_are_refused(jvo, result, tmp_path, monkeypatch, voxel, message):
    monkeypatch.setattr(tsdf, "MAX_BLOCKS", 100)
    status, _, error = jvo(
        "export", result("rgbd"), "--format", "mesh", "--voxel", voxel, "--out", tmp_path / "out"
    )
    assert status == 2 and message in error


def test_a_sphere_is_closed_across_the_pieces_and_more_views_take_no_more_memory():
    camera, volume, radius = Camera.from_fov(40, width=96, height=96), tsdf.Volume(0.03), 0.5
    squares = (camera.rays() ** 2).sum(-1)
    root = 4 - squares * (4 - radius**2)  # Of a ray's meeting with a sphere 2 ahead.
    depth = np.where(root > 0, (2 - np.sqrt(root.clip(0))) / squares, 0).astype(np.float32)
    angles = [(pitch, yaw) for pitch in (-50, 0, 50) for yaw in range(0, 360, 60)]
    sizes = []
    for _ in range(2):
        for pitch, yaw in angles:
            volume.integrate(
                camera, pose(pitch=pitch, yaw=yaw) @ pose(z=-2), depth, np.full((96, 96, 3), 77, np.uint8)
            )
        sizes.append(len(volume.rows))
    points, colours, triangles = extract_mesh(volume, 2)
    assert sizes[0] == sizes[1] and (colours == 77).all()
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), radius, atol=0.008)
    assert len(points) - len(triangles) / 2 == 2  # Euler's formula, for a closed surface with no handle.


def test_a_voxel_keeps_the_mean_of_all_its_points():
    grid = VoxelGrid(1.0)
    for x, grey in (0.1, 10), (-0.5, 200), (0.2, 20), (0.9, 60):
        grid.add(np.array([[x, 0.5, 0.5]]), np.full((1, 3), grey, np.uint8))
    points, colours = grid.cloud()
    np.testing.assert_allclose(points[:, 0], [-0.5, 0.4])
    assert colours[:, 0].tolist() == [200, 30]
