"""Time and memory of detection as pages grow, and tiles against the whole page.

python experiments/watershed/pages.py RUN SCRATCH

RUN was trained with scores.yaml. The memory is that of a whole `jvo predict` on the largest page.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from jvo.tasks import load_run
from jvo.tasks.watershed import detect
from jvo.tasks.watershed.glyphs import CLASSES, score_page
from jvo.tasks.watershed.metrics import score

SIZES = ((1000, 750), (2000, 1500), (2828, 2121), (4000, 3000), (5657, 4243))
SYMBOLS_PER_PIXEL = 3000 / (4000 * 3000)


def main(run: Path, scratch: Path) -> None:
    scratch.mkdir(parents=True)
    cv2.imwrite(str(scratch / "page.png"), score_page("page", (7,), (4000, 3000), 3000).read(1))
    start = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "jvo.main",
        "predict",
        run,
        scratch / "page.png",
        "--out",
        scratch / "out",
    ]
    # First, while this process is small: on Linux a child's peak starts from its parent's size.
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    print(
        f"jvo predict on 4000x3000: status {status}, peak {usage.ru_maxrss / 1024:.0f} MiB, "
        f"{time.perf_counter() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} CPU s)"
    )

    predictor = load_run(run)
    print("page  symbols  found  ap50  seconds  CPU seconds  CPU seconds a megapixel")
    for size in SIZES:
        page = score_page("page", (7,), size, round(SYMBOLS_PER_PIXEL * size[0] * size[1]))
        image = page.read(1)
        detect(predictor, image[:1024, :1024])  # Compiles this page's shape of tile.
        wall, cpu = time.perf_counter(), time.process_time()
        found, _ = detect(predictor, image)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        ap50 = score([page.objects], [found], len(CLASSES)).summary()["ap50"]
        figures = f"{ap50:.3f}  {wall:.2f}  {cpu:.2f}  {cpu / image.size * 1e6:.2f}"
        print(f"{size[0]}x{size[1]}  {len(page.objects.boxes)}  {len(found.boxes)}  {figures}", flush=True)

    image = score_page("page", (8,), (1000, 750), 1000).read(1)
    whole, _ = detect(predictor, image)
    tiled, _ = detect(load_run(run, ["task.predict.tile=512"]), image)
    gaps = np.abs(whole.boxes[:, None] - tiled.boxes).max(-1)
    partners = gaps.argmin(1)
    print(
        f"1000x750, whole and in tiles of 512: {len(whole.boxes)} and {len(tiled.boxes)} detections, "
        f"{np.count_nonzero(whole.classes != tiled.classes[partners])} of another class, edges within "
        f"{gaps.min(1).max():.1e} pixels, "
        f"scores within {np.abs(whole.scores - tiled.scores[partners]).max():.1e}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
