"""From images with no calibration to a COLMAP model: `jvo track` and `jvo export`, beside COLMAP itself.

    .venv/bin/python -m experiments.mapping.sparse_models DATA [CLIP ...] [--no-colmap]

DATA is the folder of real recordings. Each clip is tracked once before it is timed, so that nothing is
compiled. COLMAP has one thread, 1,500 SIFT features and only pairs of nearby frames, which is faster than its
defaults. pycolmap recomputes the reprojection error of both models.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pycolmap

from experiments.benchmark.machine import processor

GAPS = 1, 2, 3, 4, 8, 16  # Between the frames that COLMAP matches.


class Clip(NamedTuple):
    pattern: str
    lens: str = "SIMPLE_RADIAL"
    first_octave: int = 0  # COLMAP loses small frames unless it doubles them.


CLIPS = {
    "street": Clip("kitti/sequences/00/image_0/*.png"),
    "kitchen": Clip("7scenes/redkitchen/seq-01/*.color.jpg"),
    "walk": Clip("hololens/images/*", first_octave=-1),
    "wide-lens": Clip("euroc/MH_01_easy/mav0/cam0/data/*", lens="RADIAL"),
}


def jvo(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "jvo.main", *map(str, arguments)], check=True, capture_output=True)


def colmap(clip: Clip, images: Path, out: Path) -> None:
    """Writes its largest model into `out`."""
    database, pairs, names = (
        out / "database.db",
        out / "pairs.txt",
        sorted(path.name for path in images.iterdir()),
    )
    (out / "all").mkdir(parents=True)
    sift = {"max_num_features": 1500, "first_octave": clip.first_octave}
    pycolmap.extract_features(
        database,
        images,
        camera_mode="SINGLE",
        reader_options={"camera_model": clip.lens},
        extraction_options={"sift": sift, "num_threads": 1},
    )
    pairs.write_text("".join(f"{a} {b}\n" for gap in GAPS for a, b in zip(names, names[gap:], strict=False)))
    pycolmap.match_image_pairs(
        database, matching_options={"num_threads": 1}, pairing_options={"match_list_path": str(pairs)}
    )
    start = {"init_max_forward_motion": 1.0, "init_min_tri_angle": 4}  # Or it cannot start on a drive.
    models = pycolmap.incremental_mapping(database, images, out / "all", {"num_threads": 1, "mapper": start})
    max(models.values(), key=lambda model: model.num_reg_images()).write(out)


def seconds(job: Callable[[], None]) -> np.ndarray:
    """On the clock, and of all cores."""
    before = os.times()
    job()
    *busy, elapsed = np.subtract(os.times(), before)
    return np.array([elapsed, sum(busy)])


def describe(folder: Path) -> str:
    model = pycolmap.Reconstruction(folder)
    model.update_point_3d_errors()
    error = model.compute_mean_reprojection_error()
    return f"{model.num_reg_images()} images, {model.num_points3D():,} points, {error:.2f} px"


def compare(name: str, data: Path, work: Path, *, with_colmap: bool) -> None:
    (images := work / "images").mkdir()
    for number, path in enumerate(sorted(data.absolute().glob(CLIPS[name].pattern))):
        (images / f"{number:06d}{path.suffix}").write_bytes(path.read_bytes())
    jvo("track", images, "--out", work / "first")
    tracking = seconds(partial(jvo, "track", images, "--out", work / "result"))
    exporting = seconds(partial(jvo, "export", work / "result", "--out", work / "jvo"))
    times = f"{tracking[0]:.1f} + {exporting[0]:.1f} s ({tracking[1]:.1f} + {exporting[1]:.1f} CPU s)"
    print(f"{name}, jvo: {describe(work / 'jvo/sparse/0')}; {times}", flush=True)
    if with_colmap:
        theirs = seconds(partial(colmap, CLIPS[name], images, work / "colmap"))
        wall, cpu = theirs / (tracking + exporting)
        times = f"{theirs[0]:.0f} s ({theirs[1]:.0f} CPU s), which is {wall:.1f} ({cpu:.1f}) times as long"
        print(f"{name}, COLMAP: {describe(work / 'colmap')}; {times}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("clips", nargs="*", default=list(CLIPS), help=", ".join(CLIPS))
    parser.add_argument("--no-colmap", action="store_true")
    options = parser.parse_args()
    pycolmap.logging.minloglevel = 2
    print(f"{processor()}; pycolmap {pycolmap.__version__}")
    for name in options.clips:
        with tempfile.TemporaryDirectory() as work:
            compare(name, options.data, Path(work), with_colmap=not options.no_colmap)


if __name__ == "__main__":
    main()
