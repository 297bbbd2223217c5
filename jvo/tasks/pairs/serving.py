"""What an exported pair model takes and gives."""

import dataclasses
import functools

import numpy as np

from jvo.labels.units import UNSCALED
from jvo.tasks.pairs import network
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.pair import geometry_inputs
from jvo.training.task import Input, ModelState, Serving


def serving(config: PairsConfig, state: ModelState) -> Serving:
    width, height = config.frame_size
    optional = {
        "depth": Input((2, height, width), np.float32, "Metres along the optical axis; 0 is no reading."),
        "intrinsics": Input(
            (4,),
            np.float32,
            "fx, fy, cx, cy of these frames. Pixel centres are integers.",
            example=(width, width, width / 2, height / 2),
        ),
        "action": Input((3,), np.int16, "How often forward, left and right were commanded between them."),
        "collision": Input((), np.bool_, "Whether the robot hit something."),
    }
    averaged = ["action"] * (config.average_swap and config.actions)  # Only turns are swapped.
    taken = {*state["inputs"], *geometry_inputs(config.refine), *averaged}
    colour = Input((2, height, width, 3), np.uint8, "The source and the target: undistorted, resized, RGB.")
    unit = "an arbitrary unit" if UNSCALED in state else "metres"
    planar = "x, y, z and yaw of the robot's base (x right, y up, -z forward)"
    vector = planar if config.motion == "planar" else "The translation and the rotation vector"
    return Serving(
        inputs={"colour": colour, **{name: optional[name] for name in taken}},
        outputs={
            "T_source_target": f"The target camera's pose in the source's optical axes, in {unit}.",
            "motion": f"{vector}, in {unit} and radians.",
            "unrefined": "The network's own motion, before dense alignment.",
            "refined": "Whether dense alignment of these frames fitted better, and so gave the motion.",
        },
        # The caller's frames do not have the shifted depth of the rendered rooms.
        predict=functools.partial(
            network.predict, dataclasses.replace(config, depth_offset=config.depth_offset or 0.0)
        ),
    )
