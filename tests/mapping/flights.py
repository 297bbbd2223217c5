"""Keyframes made without images: a camera looks down on random points, and its odometry drifts."""

import functools

import numpy as np

from jvo.geometry import similarity
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.mapping import MappingConfig
from jvo.mapping.mapper import Mapper
from jvo.tracking import Estimate, Keyframe, Observations, Status
from jvo.trajectory import fit_alignment

CAMERA = Camera.from_fov(70, width=320, height=240)
HEIGHT, STEP = 3.0, 0.25  # In metres: above the ground, and between keyframes.
PIXEL_NOISE, DEPTH_NOISE = 0.3, 0.003


def at(x, y=0.0, heading=0.0):
    return similarity.retract(np.array([x, y, 0, 0, 0, heading, 0], float))


def circle(radius=2.5, turns=1.1, start=0.0, step=STEP):
    angles = start + np.arange(0, 2 * np.pi * turns, step / radius)
    return np.array([at(radius * np.sin(a), radius * (1 - np.cos(a)), a) for a in angles])


def line(start, stop):
    return np.array([at(x) for x in np.arange(start, stop, np.copysign(STEP, stop - start))])


@functools.lru_cache(512)
def _square_metre(x, y, density):
    rng = np.random.default_rng([x % 2**20, y % 2**20])
    return rng.uniform((0, 0, HEIGHT - 0.6), (1, 1, HEIGHT + 0.6), (density, 3)), rng.gamma(
        1, 1, (density, 128)
    )


def ground(T_world_camera, period=2**20, density=12):
    """The points round a camera: names, positions and histograms. They repeat after `period` metres in x."""
    x, y = np.floor(T_world_camera[:2, 3]).astype(int)
    cells = [(i, j) for i in range(x - 3, x + 4) for j in range(y - 3, y + 4)]
    points, histograms = zip(*(_square_metre(i % period, j, density) for i, j in cells), strict=True)
    corners = np.repeat([(i, j, 0) for i, j in cells], density, axis=0)
    names = (corners[:, 0] * 2**20 + corners[:, 1]) * density + np.arange(len(corners)) % density
    return names, np.vstack(points) + corners, np.vstack(histograms)


def keyframes(path, *, metric=True, drift=0.002, restarts=(), unit=1.0, seed=0, **world):
    """A `Keyframe` for each pose. At `restarts` the odometry starts again as if it had stood still."""
    rng, T_odometry_camera, tracks, born = np.random.default_rng(seed), np.eye(4), {}, 0
    for frame, T_world_camera in enumerate(path):
        if frame in restarts:
            tracks, unit = {}, unit * (1 if metric else 1.7)
        elif frame:
            motion = invert(path[frame - 1]) @ T_world_camera
            motion[:3, 3] *= unit
            T_odometry_camera = T_odometry_camera @ motion @ at(0, drift * HEIGHT * unit / 2, drift)
            unit *= 1 if metric else 1 + 2 * drift
        names, points, histograms = ground(T_world_camera, **world)
        points = (points - T_world_camera[:3, 3]) @ T_world_camera[:3, :3]
        pixels = CAMERA.project(points)
        seen = ((pixels > 0) & (pixels < (CAMERA.width - 1, CAMERA.height - 1))).all(1)
        tracks = {name: tracks.get(name, born + k) for k, name in enumerate(names[seen].tolist())}
        count, born = len(tracks), born + len(tracks)
        pixels = np.float32(pixels[seen] + rng.normal(0, PIXEL_NOISE, (count, 2)))
        inverse_depths = (1 / points[seen, 2] + rng.normal(0, DEPTH_NOISE, count)) / unit
        histograms = histograms[seen] + 0.3 * rng.standard_exponential((count, 128))
        rays, ones = (pixels - CAMERA.intrinsics[2:]) / CAMERA.intrinsics[:2], np.ones(count)
        observations = Observations(
            landmark_ids=np.array(list(tracks.values()), int),
            pixels=pixels,
            image_pixels=pixels,
            covariances=PIXEL_NOISE**2 * np.eye(2) * ones[:, None, None],
            inverse_depths=inverse_depths * metric,
            inverse_depth_deviations=ones * (DEPTH_NOISE if metric else np.inf),
            points_camera=np.column_stack([rays, ones, inverse_depths]),
            point_deviations=ones * DEPTH_NOISE / unit,
            descriptors=np.uint8(512 * np.sqrt(histograms / histograms.sum(1, keepdims=True))),
            colours=np.full((count, 3), 128, np.uint8),
        )
        number = sum(frame >= restart for restart in restarts)
        yield Keyframe(frame, None, number, T_odometry_camera, np.zeros((6, 6)), observations, None, None)


def estimate_of(keyframe):
    frame, _, number, pose, covariance, *_ = keyframe
    return Estimate(frame, Status.TRACKING, pose, covariance, 99, True, number, reference=frame)


def mapped(path, *, earlier=None, config=None, metric=True, **options):
    """The finished map, and the odometry's poses."""
    mapper, odometry = Mapper(CAMERA, CAMERA, config or MappingConfig(), metric=metric, earlier=earlier), []
    for keyframe in keyframes(path, metric=metric, **options):
        mapper.add(keyframe)
        mapper.path.add(estimate_of(keyframe))
        odometry.append(keyframe.T_world_camera)
    return mapper.finish(), np.array(odometry)


def error(path, poses, align="se3"):
    """The position RMSE in metres."""
    aligned = poses if align == "none" else fit_alignment(path, poses, align).apply(poses)
    return np.sqrt(((aligned - path)[:, :3, 3] ** 2).sum(1).mean())
