"""How much of a rendered room `jvo track` and `jvo export` recover, with a real sensor's noise.

    .venv/bin/python -m experiments.mapping.surfaces [--modes rgbd stereo mono] [--seeds 0 1 2]

Recall is the share of the seen surface, by area, that has an exported point within 2 cm. Precision is the
share of those points that lie within 2 cm of the room. With one camera, the path's scale is fitted first.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np

from jvo.cli import run
from jvo.recordings.media.photos import write_image
from jvo.recordings.rendered import make_room
from jvo.recordings.rendered.scene import BASELINE, CAMERA, Scene
from jvo.trajectory import read_trajectory
from tests.reconstruction.rooms import covered, distances_to, read_ply, seen_surface

SCENE = Scene(frames=150)


def record(folder: Path, mode: str, seed: int) -> None:
    for number, frame in enumerate(SCENE.record(mode, seed)):
        write_image(folder / "images" / f"{number:06d}.png", frame["image"])
        if "right" in frame:
            write_image(folder / "right" / f"{number:06d}.png", frame["right"])
        if "depth" in frame:
            write_image(
                folder / "depth" / f"{number:06d}.png", np.rint(1000 * frame["depth"]).astype(np.uint16)
            )
    (folder / "calib.txt").write_text(" ".join(map(str, CAMERA.intrinsics)))


def jvo(*arguments: object) -> float:
    """The CPU seconds of a command."""
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        assert run(list(map(str, arguments))) == 0
    return time.process_time() - began


def score(result: Path, cloud: Path, mode: str, seed: int) -> str:
    """The path starts at the room's origin, so nothing but a monocular scale is aligned."""
    room, truth, (points, *_) = make_room(seed), SCENE.truth(), read_ply(cloud)
    if mode == "mono":
        positions = read_trajectory(result / "trajectory.txt").positions
        points *= (positions * truth[:, :3, 3]).sum() / (positions**2).sum()
    surface, distances = seen_surface(room, truth, CAMERA), distances_to(room, points)
    shares = [
        f"within {100 * metres:.0f} cm: recall {covered(surface, points, metres):.1%}, "
        f"precision {(distances < metres).mean():.1%}"
        for metres in (0.02, 0.1)
    ]
    return "; ".join([f"{len(points):,} points", *shares])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--modes", nargs="+", default=["rgbd", "stereo", "mono"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for mode in options.modes:
        flags = {"rgbd": ["--depth-scale", 1000], "stereo": ["--baseline", BASELINE]}.get(mode, [])
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as work:
                recording, result, out = (Path(work, name) for name in ("recording", "result", "out"))
                record(recording, mode, seed)
                jvo("track", recording, "--out", result, *flags)
                seconds = jvo("export", result, "--format", "cloud", "--out", out)
                print(f"{mode} {seed}: {score(result, out / 'cloud.ply', mode, seed)}; {seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
