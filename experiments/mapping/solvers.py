"""Times a step of the global bundle adjustment beside GTSAM's, and its Jacobians in NumPy beside JAX's.

    .venv/bin/pip install gtsam
    .venv/bin/python -m experiments.mapping.solvers RESULT      # Of a monocular `jvo track`.

Both solvers get the map's reprojection errors under a Cauchy loss. Times are CPU times.
"""

import argparse
import time
from collections.abc import Callable

import gtsam
import jax
import numpy as np

from jvo.geometry import similarity
from jvo.mapping import Map, global_bundle, load_map
from jvo.mapping.map import take


def timed(function: Callable[[], object]) -> float:
    began = time.process_time()
    function()
    return time.process_time() - began


def gtsam_optimiser(map_: Map) -> gtsam.LevenbergMarquardtOptimizer:
    graph, values, S = gtsam.NonlinearFactorGraph(), gtsam.Values(), map_.keyframes.S_map_keyframe
    seen, (fx, fy, cx, cy) = map_.observations, map_.keyframes.intrinsics[0]
    seen = take(seen, np.bincount(seen.landmarks)[seen.landmarks] > 1)
    camera = gtsam.Cal3_S2(fx, fy, 0, cx, cy)
    models = gtsam.noiseModel
    noise = models.Robust.Create(models.mEstimator.Cauchy.Create(2.4), models.Isotropic.Sigma(2, 0.5))
    for keyframe, landmark, pixel in zip(seen.keyframes, seen.landmarks, seen.pixels, strict=True):
        graph.add(gtsam.GenericProjectionFactorCal3_S2(pixel, noise, keyframe, len(S) + landmark, camera))
    for keyframe in np.unique(seen.keyframes):
        values.insert(keyframe, gtsam.Pose3(similarity.rigid(S[keyframe])))
    for landmark in np.unique(seen.landmarks):
        point = S[map_.landmarks.anchors[landmark]] @ map_.landmarks.points_anchor[landmark]
        values.insert(len(S) + landmark, point[:3] / max(point[3], 0.01))
    return gtsam.LevenbergMarquardtOptimizer(graph, values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("result")
    map_ = load_map(parser.parse_args().result)
    free = np.arange(len(map_.keyframes.frames)) > 0
    print(f"{len(free)} keyframes, {len(map_.observations.pixels)} observations")
    start, one = (timed(lambda n=n: global_bundle.adjust(map_, free, n)) for n in (0, 1))
    print(f"jvo: {start:.2f} s to set up, {one - start:.2f} s a step")
    began, optimiser = time.process_time(), gtsam_optimiser(map_)
    print(f"GTSAM: {time.process_time() - began:.2f} s to set up, {timed(optimiser.iterate):.2f} s a step")

    chunks = list(global_bundle.split(map_, free))
    now = global_bundle.Solution(map_.keyframes.S_map_keyframe, map_.landmarks.points_anchor)
    inputs = *global_bundle.reproject(map_, chunks[0], now), chunks[0].whitening
    compiled = jax.jit(global_bundle.jacobians)
    print(f"JAX compiles the Jacobians in {timed(lambda: compiled(*inputs)):.2f} s")
    for name, function in ("JAX", compiled), ("NumPy", global_bundle.jacobians):
        seconds = timed(lambda f=function: [jax.device_get(f(*inputs)) for _ in chunks])
        print(f"{name}: {seconds:.3f} s for a step's Jacobians")


if __name__ == "__main__":
    main()
