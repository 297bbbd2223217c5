"""What the input pipeline delivers for each full-size recipe, and how much of Python's lock that takes.

    python experiments/training/input.py SCRATCH [RECIPE ...]

It needs Linux, two quiet cores and py-spy. The first call makes files of each data set's size in SCRATCH. The
memory caches are off, since no real data set fits in them, and no model runs. A process that is held to one
core or two takes batches as fast as they come, first from threads alone and then from workers, which share
its cores. Meanwhile py-spy, on the other core, samples whether any of its threads holds the lock.
"""

import functools
import os
import re
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

SECONDS = 3
SAMPLES_PER_SECOND = 250
UNCACHED = "task.cache_megabytes=0"
RECIPES = {
    "pairs": ["pairs/paper", "task.root={}/pairs", UNCACHED],
    "sequences": ["sequences/kitti", "task.root={}/kitti", "task.cache=null", UNCACHED],
    "sequences-cached": ["sequences/kitti", "task.root={}/kitti", "task.cache={}/frames", UNCACHED],
    "keypoints": ["keypoints/pyramid-v3", "task.root={}/garments", UNCACHED],
    "keypoints-tfds": ["keypoints/pyramid-v3", "task.tfds.name=garments", "task.tfds.data_dir={}", UNCACHED],
    "watershed": ["watershed/deepscores", "task.root={}/scores", UNCACHED],
    "prediction": ["prediction/9-rooms"],
}


def make_data(folder: Path) -> None:
    import numpy as np

    from jvo.data import TfdsConfig
    from jvo.geometry.camera import Camera
    from jvo.recordings.media.photos import write_image
    from jvo.recordings.rendered import make_room
    from jvo.tasks import keypoints, pairs
    from jvo.tasks.pairs.sources.rooms import shoot
    from jvo.tasks.watershed.glyphs import CLASSES, score_page
    from jvo.tasks.watershed.layouts import deepscores

    pairs.write_pairs(folder / "pairs", train_rooms=1, val_rooms=1, episodes=1, share=0.5)
    view = shoot(make_room(0), np.eye(4), [0], Camera.from_fov(82, width=1241, height=376), noisy=True).colour
    (folder / "kitti/poses").mkdir(parents=True)
    for name in ("00", "04"):
        for frame in range(20):
            write_image(
                folder / f"kitti/sequences/{name}/image_2/{frame:06d}.png", np.roll(view, 9 * frame, 1)
            )
        np.savetxt(folder / f"kitti/poses/{name}.txt", [[*np.eye(4).flat[:11], z] for z in range(20)])
    keypoints.write_garments(folder / "garments", keypoints.GarmentsConfig(train=40, val=4, canvas=512))
    task = keypoints.make_task(keypoints.KeypointsConfig(root=folder / "garments"))
    task.store_tfds(TfdsConfig(name="garments", data_dir=str(folder)))
    (folder / "scores/Annotations").mkdir(parents=True)
    for number in range(4):
        page = score_page(str(number), (number,), (2707, 3828), 1000)
        write_image(folder / f"scores/JPEGImages/{number}.png", page.read(1))
        (folder / f"scores/Annotations/{number}.xml").write_text(deepscores.format_page(page, CLASSES))


def deliver(folder: Path, cores: int, names: list[str]) -> None:
    """For each case it prints a line when it is under way, and its rate once it has been sent one."""
    from jvo.data import Cursor
    from jvo.data.workers import pool
    from jvo.tasks import load_experiment
    from jvo.training.devices import make_mesh, shard
    from jvo.training.worker import Feed

    def is_settled(workers: int) -> bool:
        children = "".join(path.read_text() for path in Path("/proc/self/task").glob("*/children"))
        return len(children.split()) == workers and all(x.name != "jvo-grow" for x in threading.enumerate())

    pool.WORK_SECONDS = 0.3
    for name in names:
        config, *keys = (text.replace("{}", str(folder)) for text in RECIPES[name])
        task, run = load_experiment(f"configs/{config}.yaml", keys)
        for workers in (0, cores):
            # Each case has examples of its own, since the maze's are always cached.
            dataset = task.dataset(
                "train", Cursor(workers, run.train.batch_size, shuffle=True, workers=workers)
            )
            with Feed(dataset, functools.partial(shard, mesh=make_mesh()), 600) as feed:
                settled = 0
                while settled < 3:
                    feed.next("input")
                    settled += is_settled(workers)
                print(flush=True)
                start, count = time.perf_counter(), 0
                while not select.select([sys.stdin], [], [], 0)[0]:
                    feed.next("input")
                    count += run.train.batch_size
                input()
                print(count / (time.perf_counter() - start), flush=True)


def lock_share(pid: int) -> float:
    command = (
        f"record --gil --idle --nonblocking -f raw -o /dev/null -r {SAMPLES_PER_SECOND} -d {SECONDS} -p {pid}"
    )
    said = subprocess.run(
        [Path(sys.executable).with_name("py-spy"), *command.split()], capture_output=True, text=True
    )
    held, unread = map(int, re.findall(r"Samples: (\d+) Errors: (\d+)", said.stdout)[0])
    return (held + unread) / (SECONDS * SAMPLES_PER_SECOND)  # A stack changes only while the lock is held.


def measure(folder: Path, cores: list[int], names: list[str]) -> dict[str, list[tuple[float, float]]]:
    """By recipe, the examples a second and the lock's share, with threads and with workers."""
    command = [
        "taskset",
        "-c",
        ",".join(map(str, cores)),
        sys.executable,
        __file__,
        "--deliver",
        folder,
        *names,
    ]
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in names}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        for name in (name for name in names for _ in range(2)):
            child.stdout.readline()
            share = lock_share(child.pid) if len(cores) == 1 else time.sleep(SECONDS)
            print(file=child.stdin, flush=True)
            results[name].append((float(child.stdout.readline()), share))
            print(name, len(cores), results[name][-1], file=sys.stderr)
    return results


def main(folder: Path, names: list[str]) -> None:
    if not folder.exists():
        make_data(folder)
    first, second, *_ = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [second])
    one, two = (measure(folder, cores, names) for cores in ([first], [first, second]))
    print("| Recipe | Examples/s from one core | Lock held | Gain from a second core | The same on threads |")
    print("|---|---|---|---|---|")
    for name in names:
        threads, workers = (
            [f"{rate:.0f}", f"{share:.1%}", f"x{faster / rate:.2f}"]
            for (rate, share), (faster, _) in zip(one[name], two[name], strict=True)
        )
        print(f"| {name} | {' | '.join(workers)} | {', '.join(threads)} |")


if __name__ == "__main__":
    if sys.argv[1] == "--deliver":
        deliver(Path(sys.argv[2]), len(os.sched_getaffinity(0)), sys.argv[3:])
    else:
        main(Path(sys.argv[1]).absolute(), sys.argv[2:] or list(RECIPES))
