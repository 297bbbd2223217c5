"""What an exported watershed network takes and gives: the maps of one tile."""

import numpy as np

from jvo.tasks.watershed.config import WatershedConfig
from jvo.tasks.watershed.detection import detected_classes
from jvo.tasks.watershed.network import class_names
from jvo.training.task import Input, ModelState, Serving


def serving(config: WatershedConfig, state: ModelState) -> Serving:
    side, colours = config.predict.tile, "RGB" if config.colour else "Grey"
    meaning = (
        f"{colours}, scaled by task.view or task.predict.scale, and padded with white. "
        "Paired images lie side by side in the channels. In each output they are the axis after the width."
    )
    return Serving(
        inputs={"image": Input((side, side, config.members * config.channels), np.uint8, meaning)},
        outputs={
            "level": "The likeliest energy. An object is a connected region above task.predict.cutoff.",
            "energy": "The expected energy, as a share of the highest.",
            "classes": "Probabilities of names.classes.",
            "sizes": "The height and width of the pixel's object, in pixels.",
        },
        names={"classes": ("background", *detected_classes(config, class_names(state)))},
    )
