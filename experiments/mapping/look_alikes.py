"""Counts false loops and closed revisits in rendered halls whose places look alike.

    .venv/bin/python -m experiments.mapping.look_alikes [--recordings 50] [--unguarded]

Each hall has two rooms that open onto it, side by side. In half the halls they are identical, and in the rest
their walls are and their furniture is not. The opposite wall has one picture twice. The camera passes both
rooms and both pictures, and then the rooms again: rolled, darker and from another distance. Half the
recordings are RGB-D and half monocular. `--unguarded` allows any drift, to show that the places do
deceive.

A loop is false if the corrected path has its two frames over 0.3 m or 5 degrees from their true relative
pose. A revisit is a keyframe of the second pass, and is closed if a true loop to the first pass ends there.
"""

import argparse

import numpy as np
from scipy.ndimage import gaussian_filter1d

from jvo.geometry.host import invert, rotation_angle
from jvo.mapping import MappingConfig
from jvo.recordings.rendered import Room, render
from jvo.recordings.rendered.scene import CAMERA, pose
from jvo.slam import Slam, SlamConfig
from jvo.tracking import Estimate
from jvo.trajectory import fit_alignment

_ALONG, _TURNING = 30, 22  # Frames.
_SECOND_PASS = 2 * (_ALONG + _TURNING)


def hall(rng: np.random.Generator, apart: float, *, identical: bool) -> Room:
    def looks(count: int) -> np.ndarray:
        """A colour, a patch size and a texture's seed for each box."""
        return np.c_[
            rng.uniform(0.35, 0.7, (count, 3)), rng.uniform(0.5, 1.1, count), rng.integers(2**32, size=count)
        ]

    def furniture() -> np.ndarray:
        sizes = rng.uniform((0.15, 0.3, 0.15), (0.4, 0.9, 0.3), (4, 3))
        return np.c_[rng.uniform(-1.4, 1.4, 4), 1.2 - sizes[:, 1], rng.uniform(2, 3, 4), sizes, looks(4)]

    side = apart / 2 - 0.05
    slabs = [[0, 0, 3.4, side, 1.3, 0.05], *([x, 0, 2.4, 0.05, 1.3, 1] for x in (-side, side))]
    slabs += [[0, y, 1.7, side, 0.05, 1.7] for y in (-1.25, 1.25)] + [[0, 0, -3.4, 1.2, 0.9, 0.05]]
    walls, first = np.c_[slabs, looks(len(slabs))], furniture()
    second = np.vstack([walls, first if identical else furniture()]) + apart * np.eye(11)[0]
    boxes = np.vstack([np.c_[[[apart / 2, 0, 0, apart + 2, 1.3, 3.5]], looks(1)], walls, first, second])
    centres, half_sizes, colours, patch_sizes, seeds = np.split(boxes, [3, 6, 9, 10], axis=1)
    yaws, seeds = np.zeros(len(boxes)), seeds.ravel().astype(np.uint32)
    return Room(centres, half_sizes, yaws, colours, patch_sizes.ravel(), seeds, np.asarray(1.0))


def walk(rng: np.random.Generator, apart: float) -> np.ndarray:
    """Round a stadium, facing outwards, with a sway that keeps any way from being straight."""
    times = np.cumsum([0, _ALONG, _TURNING, _ALONG, _TURNING, _ALONG])
    frames, closer, roll = np.arange(times[-1]), rng.uniform(-0.7, 0.2), rng.uniform(-40, 40)
    keys = (
        [0, apart, apart, 0, 0, apart],
        [0, 0, 0, 0, closer, closer],
        [0, 0, 180, 180, 360, 360],
        [0, 0, 0, 0, roll, roll],
    )
    x, z, yaw, rolls = (gaussian_filter1d(np.interp(frames, times, key), 2, mode="nearest") for key in keys)
    yaw += 12 * np.sin(frames / 3 + rng.uniform(0, 6))
    return np.array([pose(x[k], 0, z[k], 0, yaw[k], rolls[k]) @ pose(z=0.6) for k in frames])


def judge(seed: int, config: SlamConfig) -> tuple[int, int, int, int]:
    """The numbers of loops, false loops, revisits and closed revisits."""
    rng = np.random.default_rng(seed)
    mode = ("rgbd", "mono")[seed % 2]
    rays = CAMERA.rays().astype(np.float32)
    room, path = hall(rng, apart := rng.uniform(3.5, 5), identical=seed % 4 < 2), walk(rng, apart)
    odometry = list[Estimate]()
    slam = Slam(CAMERA, mode, config=config, on_settled=odometry.append)
    for frame, T_world_camera in enumerate(path):
        colour, depth = map(np.asarray, render(room, T_world_camera, rays))
        noise = rng.standard_normal((2, *depth.shape), np.float32)
        grey = (
            colour[..., 1] * np.interp(frame, [_SECOND_PASS - _TURNING, _SECOND_PASS], [255, 130])
            + 2 * noise[0]
        )
        slam.track(
            np.uint8(grey.clip(0, 255)), depth=1 / (1 / depth + 0.002 * noise[1]) if mode == "rgbd" else None
        )
    map_ = slam.finish()
    found, (earlier, later) = map_.trajectory().T_world_camera, map_.loops().T
    found = fit_alignment(path, found, "sim3" if mode == "mono" else "se3").apply(found)
    errors = invert(invert(path[earlier]) @ path[later]) @ invert(found[earlier]) @ found[later]
    false = (np.linalg.norm(errors[:, :3, 3], axis=1) > 0.3) | (
        rotation_angle(errors[:, :3, :3]) > np.radians(5)
    )
    revisits = [estimate.frame for estimate in odometry[_SECOND_PASS:] if estimate.is_keyframe]
    # Redundant keyframes in a row may hang on one of the map's, and are then listed as one loop.
    hung = np.flatnonzero(map_.keyframes.frames[map_.frames.keyframes] < _ALONG + _TURNING)
    closed = np.isin(
        revisits, [*later[~false & (earlier < _ALONG + _TURNING)], *hung[: len(hung) * (not false.any())]]
    )
    return len(false), int(false.sum()), len(revisits), int(closed.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recordings", type=int, default=50)
    parser.add_argument("--unguarded", action="store_true")
    options, rows = parser.parse_args(), []
    config = SlamConfig(mapping=MappingConfig(drift=0.1)) if options.unguarded else SlamConfig()
    for seed in range(options.recordings):
        rows.append(judge(seed, config))
        print("seed {}: {} loops, {} false; {} revisits, {} closed".format(seed, *rows[-1]), flush=True)
    loops, false, revisits, closed = np.array(rows).T
    print(
        f"{false.sum()} of {loops.sum()} loops are false, in {(false > 0).sum()} of {len(rows)} recordings."
    )
    print(
        f"{closed.sum() / revisits.sum():.1%} of {revisits.sum()} revisits closed, in {(closed > 0).sum()}."
    )


if __name__ == "__main__":
    main()
