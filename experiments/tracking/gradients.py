"""Runs `step` under `scan`, `vmap` and `grad`, and compares its gradient with a finite difference.

    .venv/bin/python -m experiments.tracking.gradients [--mode stereo]

The quantity is how far the camera went, in each of two rooms, and the variable is a factor on the rig's
baseline or on the depths. Lengths grow in proportion to both, so the derivative should equal the distance.
"""

import argparse
import dataclasses
import time

import jax
import jax.numpy as jnp
import numpy as np

from jvo.geometry.camera import Camera
from jvo.tracking import Input, init, make_rig, step
from tests.tracking.scenes import BASELINE, Scene, pose

CAMERA = Camera.from_fov(70, width=160, height=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", default="stereo", choices=["stereo", "rgbd"])
    mode = parser.parse_args().mode
    scene = Scene(path=lambda time: pose(x=0.1 * time), frames=5)
    rooms = [[Input(**frame) for frame in scene.record(mode, seed, CAMERA)] for seed in (0, 1)]
    frames = jax.tree.map(
        lambda *rows: np.float32(rows), *(jax.tree.map(lambda *row: np.array(row), *room) for room in rooms)
    )
    rig = make_rig(CAMERA, mode, baseline=BASELINE)

    def distance(factor: jax.Array, frames: Input) -> tuple[jax.Array, jax.Array]:
        state = init(dataclasses.replace(rig, baseline=factor * rig.baseline))
        frames = frames if frames.depth is None else frames._replace(depth=factor * frames.depth)
        _, outputs = jax.lax.scan(step, state, frames)
        return outputs.T_previous_camera[:, 0, 3].sum(), outputs.is_keyframe.sum()

    began = time.process_time()
    run = jax.jit(jax.vmap(jax.value_and_grad(distance, has_aux=True)))
    (value, keyframes), gradient = jax.device_get(run(jnp.ones(2), frames))
    print(f"compiled and run in {time.process_time() - began:.0f} s of processor time")
    above, below = (run(jnp.full(2, factor), frames)[0][0] for factor in (1.01, 0.99))
    print(f"keyframes {keyframes}, distance {value} (truly 0.4)")
    print(f"gradient {gradient}, finite difference {(above - below) / 0.02}")


if __name__ == "__main__":
    main()
