"""The measurements behind two choices for Kinect data sets: registering 7-Scenes, and undistorting TUM fr1.

    .venv/bin/python experiments/readers/kinect_calibration.py --seven-scenes SEQUENCE --freiburg1 SEQUENCE

7-Scenes: fits the colour camera so that the edges of depth fall on the edges of colour. No pose is used.
TUM: runs OpenCV's RGB-D odometry on the frames as they are stored, and on the frames that jvo delivers.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import minimize

from jvo.geometry.host import accumulate
from jvo.recordings import Recording, open_recording
from jvo.recordings.layouts.seven_scenes import COLOUR_CAMERA, COLOUR_OFFSET, DEPTH_CAMERA
from jvo.trajectory import Trajectory, evaluate

SHADOW_PIXELS = 12  # The Kinect has no readings in a strip beside each edge.
MARGIN_PIXELS = 20
Edges = list[tuple[np.ndarray, np.ndarray]]  # A colour gradient, and the points of the depth edges across it.


def occluding_edges(depth: np.ndarray, axis: int, way: int) -> np.ndarray:
    """The points, in the depth camera, whose next reading along an image axis is a tenth further away."""
    beyond = np.zeros_like(depth)
    for distance in range(SHADOW_PIXELS, 0, -1):
        shifted = np.roll(depth, -way * distance, axis)
        beyond = np.where(shifted > 0, shifted, beyond)
    inner = (slice(MARGIN_PIXELS, -MARGIN_PIXELS),) * 2
    y, x = np.add(np.nonzero(((depth > 0) & (beyond > 1.1 * depth))[inner]), MARGIN_PIXELS)
    pixels = np.column_stack([x + way * axis / 2, y + way * (1 - axis) / 2, np.ones(len(x))])
    return pixels @ np.linalg.inv(DEPTH_CAMERA.matrix).T * depth[y, x, None]


def read_edges(sequence: Path) -> Edges:
    edges = []
    for colour in sorted(sequence.glob("*.color.*"))[::5]:
        stored = cv2.imread(str(colour).partition(".color")[0] + ".depth.png", cv2.IMREAD_UNCHANGED)
        depth = np.where(stored == 65535, 0, stored / 1000)
        grey = cv2.GaussianBlur(cv2.imread(str(colour), cv2.IMREAD_GRAYSCALE).astype("f4"), (0, 0), 1.5)
        for axis in 0, 1:
            points = np.concatenate([occluding_edges(depth, axis, way) for way in (1, -1)])
            edges.append((np.sqrt(np.abs(cv2.Sobel(grey, -1, axis, 1 - axis))), points))
    return edges


def edge_strength(edges: Edges, f: float, cx: float, cy: float, offset: float) -> float:
    """The mean gradient under the depth edges, for a colour camera `offset` metres to the right."""
    samples = []
    for gradient, points in edges:
        pixels = f * (points[:, :2] - (offset, 0)) / points[:, 2:] + (cx, cy)
        samples.append(cv2.remap(gradient, pixels[None].astype("f4"), None, cv2.INTER_LINEAR)[0])
    return float(np.concatenate(samples).mean())


def study_seven_scenes(sequence: Path) -> None:
    edges, start, steps = read_edges(sequence), np.array([525, 320, 240, 0.0]), np.array([5, 2, 2, 0.005])
    fit = minimize(lambda x: -edge_strength(edges, *(start + steps * x)), np.zeros(4), method="Powell")
    cameras = {
        "unregistered": (585, 320, 240, 0),
        "focal length only": start,
        "fitted": start + steps * fit.x,
        "jvo": (*COLOUR_CAMERA.intrinsics[1:], COLOUR_OFFSET),
    }
    for name, (f, cx, cy, offset) in cameras.items():
        strength = edge_strength(edges, f, cx, cy, offset)
        print(
            f"{name:18} f {f:.1f}  centre {cx:.1f} {cy:.1f}  offset {offset:.4f} m  strength {strength:.2f}"
        )


def opencv_ate(recording: Recording) -> float:
    settings = cv2.OdometrySettings()
    settings.setCameraMatrix(recording.require_camera().matrix.astype("f4"))
    settings.setMaxDepth(10)
    odometry = cv2.Odometry(cv2.OdometryType_RGB_DEPTH, settings, cv2.OdometryAlgoType_COMMON)
    motions, before = [], None
    for frame in recording.decoding(grey=True).frames():
        now = frame.depth, frame.image[..., 0]
        if before is not None:
            found, motion = odometry.compute(*now, *before)
            motions.append(motion if found else np.eye(4))
        before = now
    scores = evaluate(recording.truth, Trajectory(accumulate(np.array(motions)), recording.stamps))
    return scores.ate.rmse


def study_freiburg1(sequence: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pinhole = Path(folder, "pinhole.txt")
        pinhole.write_text("517.306408 516.469215 318.643040 255.313989")
        print(f"as stored    ATE {opencv_ate(open_recording(sequence, calib=pinhole)):.4f} m")
    print(f"undistorted  ATE {opencv_ate(open_recording(sequence)):.4f} m")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seven-scenes", type=Path, metavar="SEQUENCE")
    parser.add_argument("--freiburg1", type=Path, metavar="SEQUENCE")
    arguments = parser.parse_args()
    if arguments.seven_scenes:
        study_seven_scenes(arguments.seven_scenes)
    if arguments.freiburg1:
        study_freiburg1(arguments.freiburg1)
