"""What `jvo track` says about a run: a few sentences, and a page."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jvo.report import page
from jvo.report.page import Html, Picture
from jvo.trajectory import Trajectory

# A frame's number, its grey image, and each inlier's pixel in the reference keyframe and in the frame.
Snapshot = tuple[int, UInt8[np.ndarray, "height width"], Float[np.ndarray, "inliers 2 2"]]

_MOST_NAMED = 5


class Series(NamedTuple):
    numbers: range  # Of the frames, in the whole recording.
    inliers: Int[np.ndarray, " frames"]
    deviations: Float[np.ndarray, "frames 2"]  # Of each motion's translation and rotation.
    tracked: Bool[np.ndarray, " frames"]


def findings(summary: Mapping[str, Any]) -> list[str]:
    """The sentences that a user must read before trusting the trajectory."""
    said = [
        f"{summary['frames']} frames in {summary['mode']} mode, at {summary['frames_per_second']:.0f} "
        f"a second after a start-up of {summary['startup_seconds']:.1f} s."
    ]
    if summary["interrupted"]:
        said.append("The run was interrupted. The poses so far are kept.")
    if (agreement := summary["prior_agreement"]) is not None:
        said.append(f"The prior's directions agree with the measured ones by {agreement:.2f}, of 1 at best.")
    if not summary["metric_scale"]:
        cause = "one camera cannot measure it" + (
            "" if agreement is None else ", and this prior cannot give it"
        )
        said.append(f"The scale is not metric: {cause}. Score with --align sim3.")
    elif summary["mode"] == "mono":
        said.append("The scale is the prior's: the metres are only as right as that model's.")
    if summary["starting_frames"]:
        position = "the prior's translation" if summary["metric_scale"] else "a rotation only"
        said.append(f"{summary['starting_frames']} frames have {position}: too little motion to show depth.")
    if gaps := summary["gaps"]:
        named = _some([str(first) if first == last else f"{first}-{last}" for first, last in gaps])
        said.append(f"{summary['lost_frames']} frames were lost, and their poses are guesses: {named}.")
    if restarts := summary["restarts"]:
        effect = "The parts are only loosely joined" if summary["metric_scale"] else "Each has its own scale"
        said.append(f"A new map starts at frame {_some(list(map(str, restarts)))}. {effect}.")
    return said


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def tracking_page(
    summary: Mapping[str, Any],
    estimate: Trajectory,
    truth: Trajectory | None,
    series: Series,
    snapshots: Sequence[Snapshot],
) -> str:
    from jvo.report.trajectories import trajectory_blocks

    metric = summary["metric_scale"]
    caption = "Inliers, and the standard deviation of each frame's motion. Lost frames are shaded."
    blocks: list[Html] = [
        page.preformatted(summary["recording"]),
        *map(page.paragraph, findings(summary)),
        page.heading("Path"),
        *trajectory_blocks(estimate, truth, "se3" if metric else "sim3"),
        page.heading("Inliers and uncertainty"),
        page.picture(_series_picture(series, summary["gaps"], "m" if metric else "own units"), caption),
    ]
    if snapshots:
        caption = "Each line runs from a point's place in the reference keyframe to its place in the frame."
        blocks += [page.heading("Tracks"), page.picture(_tracks_picture(snapshots), caption)]
    return page.page("Tracking", blocks)


def _series_picture(series: Series, gaps: Sequence[tuple[int, int]], unit: str) -> Picture:
    figure = page.new_figure(9.0, 5.5)
    panels = figure.subplots(3, sharex=True)
    translation, rotation = np.where(series.tracked[:, None], series.deviations, np.nan).T
    curves = {
        "inliers": series.inliers,
        f"translation ({unit})": translation,
        "rotation (deg)": np.degrees(rotation),
    }
    for axes, (label, values) in zip(panels, curves.items(), strict=True):
        axes.plot(series.numbers, values, lw=1.0)
        spans = [(first - 0.5, last - first + 1) for first, last in gaps]
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color="C3", alpha=0.2)
        axes.set(ylabel=label, ylim=(0, 1.05 * np.nanmax(values, initial=0) or 1))
        axes.grid(alpha=0.3)
    panels[-1].set_xlabel("frame")
    return page.rasterise(figure)


def _tracks_picture(snapshots: Sequence[Snapshot]) -> Picture:
    from matplotlib.collections import LineCollection

    rows, (height, width) = -(-len(snapshots) // 2), snapshots[0][1].shape
    figure = page.new_figure(9.0, rows * (4.5 * min(height / width, 1.5) + 0.35))
    for place, (frame, image, matches) in enumerate(snapshots, 1):
        axes = figure.add_subplot(rows, 2, place)
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.add_collection(LineCollection(list(matches), colors="lime", linewidths=0.5), autolim=False)
        axes.plot(*matches[:, 1].T, ".", color="orange", markersize=2, scalex=False, scaley=False)
        axes.set_title(f"frame {frame}: {len(matches)} inliers", fontsize=10)
        axes.set_axis_off()
    return page.rasterise(figure)
