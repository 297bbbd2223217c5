"""Pictures of trajectories, and the blocks that show their scores in a page."""

from collections.abc import Mapping

import numpy as np

from jvo.errors import UserError
from jvo.report import page
from jvo.report.page import Html, Picture
from jvo.trajectory import Trajectory, evaluate


def path_picture(estimates: Mapping[str, Trajectory], reference: Trajectory | None) -> Picture:
    """The paths as they are given."""
    figure = page.new_figure()
    axes = figure.subplots()
    for name, trajectory in ({"reference": reference} if reference else {}).items() | estimates.items():
        axes.plot(*np.transpose(trajectory.positions[:, [0, 2]]), label=name)
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend()
    return page.rasterise(figure)


def trajectory_blocks(estimate: Trajectory, reference: Trajectory | None, align: str) -> list[Html]:
    """The path beside the truth and its scores, or the reason why there are none."""
    blocks = []
    if reference is not None:
        try:
            result = evaluate(reference, estimate, align)
            estimate = Trajectory(result.details.transform.apply(estimate.T_world_camera))
            blocks.append(page.paragraph(f"ATE ({align}): {result.ate.rmse:.6f} m"))
        except UserError as error:
            blocks.append(page.paragraph(f"Not scored: {error}"))
    return [page.picture(path_picture({"estimate": estimate}, reference), "Path"), *blocks]
