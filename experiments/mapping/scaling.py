"""The mapper's time and memory over a long run, on generated keyframes.

    .venv/bin/python -m experiments.mapping.scaling [--keyframes 5000]

The camera flies in overlapping circles over new ground, and closes loops throughout. There are ten frames for
each keyframe. A frame's time is the mapper's share and the tracker's, which no map changes: it is measured
here on rendered RGB-D frames of 320x240. All times are CPU times.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from jvo.mapping import MappingConfig, save_map
from jvo.mapping.mapper import Mapper
from jvo.recordings.rendered.scene import Scene
from jvo.tracking import Tracker
from tests.mapping.flights import CAMERA, STEP, at, error, estimate_of, keyframes

_FRAMES_EACH, _RADIUS, _ADVANCE = 10, 8.0, 9.0  # The last is in metres a turn.


def tracker_seconds() -> float:
    frames, tracker = list(Scene().record("rgbd", 0)), Tracker(CAMERA, "rgbd", on_keyframe=lambda _: None)
    began = time.process_time()
    for frame in frames:
        tracker.track(**frame)
    return (time.process_time() - began) / len(frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keyframes", type=int, default=5000)
    angles, tracking = np.arange(parser.parse_args().keyframes) * STEP / _RADIUS, tracker_seconds()
    path = np.array(
        [at(_RADIUS * np.sin(a) + _ADVANCE * a / (2 * np.pi), _RADIUS * (1 - np.cos(a)), a) for a in angles]
    )
    mapper, seconds, odometry = Mapper(CAMERA, CAMERA, MappingConfig(), metric=True), [], []
    for keyframe in keyframes(path, density=26, drift=0.0005):
        keyframe, began = keyframe._replace(frame=_FRAMES_EACH * keyframe.frame), time.process_time()
        mapper.add(keyframe)
        for _ in range(_FRAMES_EACH):
            mapper.path.add(estimate_of(keyframe))
        seconds.append(time.process_time() - began)
        odometry.append(keyframe.T_world_camera)
    tenths = np.array([part.mean() for part in np.array_split(np.array(seconds), 10)])
    first, last = tracking + tenths[[0, -1]] / _FRAMES_EACH
    print("ms for a keyframe, in each tenth of the run:", *np.round(1e3 * tenths, 1))
    print(
        f"a frame: {1e3 * first:.1f} ms in the first, {1e3 * last:.1f} in the last ({last / first:.2f})",
        flush=True,
    )
    began = time.process_time()
    map_ = mapper.finish()
    print(f"the final adjustment: {time.process_time() - began:.0f} s, after {sum(seconds):.0f} s of mapping")
    print(f"and {tracking * _FRAMES_EACH * len(path):.0f} s that the tracker would take")
    with tempfile.TemporaryDirectory() as folder:
        save_map(file := Path(folder, "map.npz"), map_)
        print(f"{len(map_.keyframes.frames)} keyframes, {file.stat().st_size / 1e6:.0f} MB saved")
    corrected = map_.trajectory().T_world_camera[::_FRAMES_EACH]
    print(f"ATE: {error(path, np.array(odometry)):.2f} m before, {error(path, corrected):.3f} m corrected")
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory, with the tracker's: {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
