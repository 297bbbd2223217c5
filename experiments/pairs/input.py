"""Whether input keeps up with the pair models, and whether memory stays flat.

    python experiments/pairs/input.py [index] [wait] [memory]

Each part takes a few minutes on two cores, and works in a temporary folder. Peak memory is read as on Linux.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from jvo.geometry.camera import Camera
from jvo.recordings.rendered import drive, make_room, write_recording
from jvo.tasks.pairs import write_pairs

SCENES, PAIRS_PER_SCENE = 72, 22_604  # As in Gibson's training split.
LOAD_INDEX = """
import sys
from jvo.tasks import load_experiment
print(load_experiment("configs/pairs/paper.yaml", ["task.root=" + sys.argv[1]])[0].splits()["train"])
"""
PARSE_ONLY = """
import glob, gzip, json, sys
kept = [json.load(gzip.open(path))["dataset"] for path in glob.glob(sys.argv[1] + "/train/json/*")]
print(sum(map(len, kept)))
"""


class Measured(NamedTuple):
    output: str
    seconds: float
    megabytes: float


def measure(*arguments: object) -> Measured:
    """A whole Python process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(output)
    return Measured(output, time.perf_counter() - start, usage.ru_maxrss / 1e3)


def index(folder: Path) -> None:
    """Real records, renumbered until there are 1.6 million. Only the first has its images."""
    write_pairs(folder, train_rooms=1, val_rooms=1, episodes=2)
    records = json.loads(gzip.decompress(next(folder.glob("train/json/*")).read_bytes()))["dataset"]
    texts = [json.dumps(record) for record in records]
    lines = [
        re.sub(r"/\d{3}_", f"/{i // len(texts):03d}_", texts[i % len(texts)]) for i in range(PAIRS_PER_SCENE)
    ]
    data = gzip.compress(f'{{"dataset": [{", ".join(lines)}]}}'.encode(), compresslevel=1)
    for scene in range(SCENES):
        (folder / f"train/json/scene{scene}.json.gz").write_bytes(data)
    ours, baseline = measure("-c", LOAD_INDEX, folder), measure("-c", PARSE_ONLY, folder)
    for name, (output, seconds, megabytes) in {
        "jvo, with swapped turns": ours,
        "json.load alone": baseline,
    }.items():
        print(f"index, {name}: {int(output):,} pairs, {seconds:.1f} s, {megabytes:.0f} MB")
    print(
        f"index: time x{ours.seconds / baseline.seconds:.2f},",
        f"memory x{ours.megabytes / baseline.megabytes:.2f}",
    )


def wait(folder: Path) -> None:
    """The ResNet-18 recipe, with the cache off so that every frame is decoded."""
    for layout in ("resized", "full"):
        write_pairs(folder / layout, layout=layout, train_rooms=1, val_rooms=1, episodes=2, share=0.5)
        keys = f"task.root={folder / layout} out={folder / 'runs' / layout} task.cache_megabytes=0"
        keys += " train.steps=30 train.batch_size=16 train.evaluate_every=30 train.checkpoint_every=30"
        run = measure("-m", "jvo.main", "--config", "configs/pairs/paper-06-both.yaml", *keys.split())
        print(f"wait, {layout}: {re.findall(r'step 30/30.*', run.output)[0]}, {run.megabytes:.0f} MB")


def memory(folder: Path) -> None:
    """The frame cache is cut to 16 MB, which the shortest recording already fills."""
    room, camera = make_room(0), Camera.from_fov(70, width=128, height=96)
    for frames in (250, 2500):
        write_recording(folder / str(frames), room, drive(room, 0, frames - 1).T_world_camera, camera)
    peaks = []
    for frames, steps in [(250, 100), (250, 1000), (2500, 100)]:
        keys = (
            f"task.recordings=[{folder / str(frames)}] out={folder}/run-{frames}-{steps} train.steps={steps}"
        )
        keys += " task.cache_megabytes=16 train.evaluate_every=50 train.checkpoint_every=50"
        peaks.append(
            measure("-m", "jvo.main", "--config", "configs/pairs/recordings.yaml", *keys.split()).megabytes
        )
        print(f"memory, {frames} frames, {steps} steps: {peaks[-1]:.0f} MB, x{peaks[-1] / peaks[0]:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (index, wait, memory)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary))
