"""Drives one camera a kilometre round rendered city blocks, and scores the odometry and the corrected path.

.venv/bin/python -m experiments.mapping.drive [--seeds 0 1]
"""

import argparse
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jvo.recordings.rendered import Room, render
from jvo.recordings.rendered.scene import CAMERA, pose
from jvo.slam import Slam
from jvo.tracking import Estimate
from tests.mapping.flights import error

BLOCK = 90  # Metres between crossings.
CROSSINGS = [(0, 0), (0, 2), (2, 2), (2, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 2), (2, 2)]
_HALF_ROAD, _HOUSE, _HEIGHT, _DRAWN = 7, 15, 1.65, 40


def route(rng: np.random.Generator) -> np.ndarray:
    """A metre a frame and less in the bends, with a lane that differs from one pass to the next."""
    corners = BLOCK * np.array(CROSSINGS, float)
    driven = np.append(0, np.abs(np.diff(corners, axis=0)).sum(1).cumsum())
    plan = np.stack([np.interp(np.arange(driven[-1]), driven, axis) for axis in corners.T], axis=1)
    plan = gaussian_filter1d(plan, 7, axis=0) + gaussian_filter1d(rng.normal(0, 6, plan.shape), 25, axis=0)
    yaws = np.degrees(np.arctan2(*np.gradient(plan, axis=0).T))
    sway = gaussian_filter1d(rng.normal(0, 1, plan.shape), 3, axis=0)
    rows = zip(plan, yaws, sway, strict=True)
    return np.array([pose(x, 0, z, pitch, yaw, roll) for (x, z), yaw, (pitch, roll) in rows])[15:-15]


def city(rng: np.random.Generator) -> Room:
    """The sky, the ground, and houses along every street."""
    along = [
        x for x in np.arange(-BLOCK, 3 * BLOCK, _HOUSE) + _HOUSE / 2 if _HOUSE < x % BLOCK < BLOCK - _HOUSE
    ]
    aside = [BLOCK * street + side * (_HALF_ROAD + _HOUSE / 2) for street in range(3) for side in (-1, 1)]
    plan = np.array([place for a in along for b in aside for place in ((a, b), (b, a))])
    half_sizes, count = rng.uniform((4, 3, 4), (7, 9, 7), (len(plan), 3)), len(plan) + 2
    return Room(
        centres=np.vstack(
            [[0, 0, 0], [0, _HEIGHT + 1, 0], np.insert(plan, 1, _HEIGHT - half_sizes[:, 1], axis=1)]
        ),
        half_sizes=np.vstack([[600, 150, 600], [601, 1, 601], half_sizes]),
        yaws=np.zeros(count),
        colours=rng.uniform(0.35, 0.7, (count, 3)),
        patch_sizes=np.append(1e5, rng.uniform(2.5, 4, count - 1)),  # The sky is blank.
        texture_seeds=rng.integers(2**32, size=count, dtype=np.uint32),
        contrast=np.asarray(1.0),
    )


def images(room: Room, path: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """With sensor noise. Only the nearest houses are drawn, so nothing far away holds the heading."""
    rays = CAMERA.rays().astype(np.float32)
    for T_world_camera in path:
        distances = np.linalg.norm(room.centres[2:] - (T_world_camera @ [0, 0, 35, 1])[:3], axis=1)
        drawn = np.append([0, 1], 2 + np.argsort(distances)[:_DRAWN])
        colour, _ = render(
            Room(*(column[drawn] for column in room[:-1]), room.contrast), T_world_camera, rays
        )
        grey = 255 * np.asarray(colour)[..., 1] + 2 * rng.standard_normal(rays.shape[:2], np.float32)
        yield np.rint(grey.clip(0, 255)).astype(np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    for seed in parser.parse_args().seeds:
        path, odometry = route(rng := np.random.default_rng(seed)), list[Estimate]()
        slam = Slam(CAMERA, "mono", on_settled=odometry.append)
        for image in images(city(rng), path, rng):
            slam.track(image)
        map_ = slam.finish()
        before = error(path, np.array([estimate.T_world_camera for estimate in odometry]), "sim3")
        after = error(path, map_.trajectory().T_world_camera, "sim3")
        length = np.linalg.norm(np.diff(path[:, :3, 3], axis=0), axis=1).sum()
        print(
            f"seed {seed}: {length:.0f} m, {odometry[-1].map_number} restarts, {len(map_.loops())} loops; "
            f"ATE {before:.2f} m for the odometry and {after:.2f} m corrected ({after / before:.0%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
