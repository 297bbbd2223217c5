"""The fuzzer's table: for each reader, a few small valid files and the call that reads them."""

import ast
import io
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from jvo.config.schema import to_plain
from jvo.config.settings import flatten
from jvo.errors import UserError
from jvo.labels.tracked import open_tracked
from jvo.recordings import open_recording
from jvo.recordings.calibration.reading import read_rig
from jvo.recordings.describe import describe_recording
from jvo.sweeps import sweep
from jvo.sweeps.space import list_trials
from jvo.sweeps.sweep_file import read_sweep
from jvo.tasks.keypoints.coco_json import format_coco, read_coco
from jvo.tasks.keypoints.fashion_csv import format_csv, read_csv
from jvo.tasks.keypoints.skeleton import from_bytes, read_skeleton, to_bytes
from jvo.tasks.loading import build_experiment, load_experiment
from jvo.tasks.pairs.original.translation import translate
from jvo.tasks.pairs.sources.index import read_index
from jvo.tasks.prediction.hdf5 import hdf5_source
from jvo.tasks.prediction.spec import read_spec
from jvo.tasks.watershed.config import WatershedConfig
from jvo.tasks.watershed.sources import load_members
from jvo.training.storage.resuming import check_resumable
from jvo.training.storage.run_folder import describe_run, write_description
from jvo.trajectory import read_trajectory
from jvo.trajectory.files.extrinsic import read_extrinsic
from tests.recordings.imu_signals import entry, forces, rates, save_gopro, stream

_ROOT = Path(__file__).parents[2]


class Target(NamedTuple):
    files: dict[str, Any]  # Text, bytes, or plain data for JSON and HDF5. All but the PNG files get damaged.
    read: Callable[[Path], Any]  # From the folder that holds them.


def _one(name: str, content: Any, read: Callable[[Path], Any]) -> Target:
    return Target({name: content}, lambda folder: read(folder / name))


def _rows(pattern: str, count: int = 3) -> str:
    return "".join(pattern.format(i=i) + "\n" for i in range(count))


def _images(pattern: str, dtype: type = np.uint8, count: int = 3) -> dict[str, bytes]:
    png = cv2.imencode(".png", np.ones((24, 32), dtype))[1].tobytes()
    return {pattern.format(i=i): png for i in range(count)}


def _array(values: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


# Configs.


def _config(path: Path, overrides: list[str] | None = None) -> Any:
    task, config = load_experiment(path, overrides or ())
    return task.config, config


def _overrides(config: str) -> Target:
    """The file sets every key of a shipped config again. Only the lines that were changed are applied."""
    task, run = load_experiment(_ROOT / "configs" / config)
    lines = sweep.as_overrides(flatten({"task": task.config, **to_plain(run), "out": "a"}))

    def read(path: Path) -> Any:
        given = path.read_text(errors="surrogateescape").replace("\0", "").split("\n")  # As from a shell.
        return _config(_ROOT / "configs" / config, [x for x in given if x and x not in lines])

    return _one("arguments.txt", "\n".join(lines), read)


def _sweep(path: Path) -> Any:
    trials = list_trials(*read_sweep(path, lambda _: None))
    return [sweep.as_overrides(trial) for trial in trials]


_BASE = """\
task: {name: pairs, model: {hidden: [8, 8]}}
train:
  optimizer: &optimizer {learning_rate: 1e-3, milestones: [2 epochs, 9]}
  phases: [{steps: 2, terms: {a: 1}, options: {b: 0.5}}]
"""
_LAMBDA = "schedulers:\n  lr: {type: LambdaLR, params: {lr_lambda: 'lambda e: max(0.1, 0.9 ** e / 2)'}}\n"
_SWEEP = """\
search: random
trials: 3
repeats: 2
parameters:
  seed: [0, 1]
  train: {batch_size: {min: 1, max: 8, integer: true}, min_delta: {min: -1, max: 1}}
  train.optimizer.eps: {mean: 1, std: 2, log: true}
  train.patience: {mean: 5, std: 2, integer: true}
"""
_COMET = """\
{"algorithm": "grid", "trials": 1,  # A comment.
 "spec": {"gridSize": 2, "maxCombo": 9, "metric": "loss", "objective": "minimize", "seed": 1},
 "parameters": {"batchNorm": {"type": "categorical", "values": ["True", "False"]},
  "epochs": {"type": "integer", "min": 1, "max": 2}, "optimizer": ("adam",), "seq_len": [5],
  "learning_rate": {"type": "float", "min": 0.1, "max": 1, "scalingType": "loguniform"}}}
"""
_CONFIGS = {
    "config": Target(
        {"a.yaml": "base: [b.yaml]\nout: runs/a\nseed: 1\ntrain.steps: 2.5 epochs\n", "b.yaml": _BASE},
        lambda folder: _config(folder / "a.yaml"),
    ),
    **{
        f"overrides-{name.partition('/')[0]}": _overrides(f"{name}.yaml")
        for name in (
            *("pairs/rooms", "sequences/streets", "keypoints/garments"),
            *("prediction/maze", "watershed/scores", "matches/rendered"),
        )
    },
    "config-pointgoal": Target(
        {"a.yaml": (_ROOT / "tests/tasks/pairs/original.yaml").read_text(), "b.yaml": _LAMBDA},
        lambda folder: build_experiment(translate([folder / "a.yaml", folder / "b.yaml"], 1))[1],
    ),
    "sweep": _one("sweep.yaml", _SWEEP, _sweep),
    "sweep-comet": _one("sweep.py", _COMET, _sweep),
    "sweep-comet-json": _one("sweep.json", ast.literal_eval(_COMET), _sweep),
}

# Trajectories and calibrations.

_TUM = "# timestamp tx ty tz qx qy qz qw\n" + _rows("1600000000.{i} {i} 0.5 0 0 0.6 0 0.8")
_KITTI = _rows("1 0 0 {i} 0 1 0 0.5 0 0 1 0")
_EUROC = _rows("1600000000{i}00000000,{i},0.5,0,0.8,0,0.6,0,0,0,0,0,0,0,0,0,0")
_TARTANAIR = _rows("{i} 0.5 0 0 0.6 0 0.8")
_POSE = "[1, 0, 0, -0.1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]"
_K = "[30, 0, 16, 0, 30, 12, 0, 0, 1]"
_LENS = "intrinsics: [30, 30, 16, 12], resolution: [32, 24], distortion_coeffs: [0.01, 0, 0, 0]"
_SENSOR = f"{{T_BS: {{rows: 4, cols: 4, data: {_POSE}}}, {_LENS}, distortion_model: radial-tangential}}"
_KALIBR = (
    f"cam0: {{{_LENS}, T_cam_imu: {_POSE}}}\n"
    f"cam1: {{{_LENS}, camera_model: pinhole, distortion_model: equidistant, T_cn_cnm1: {_POSE}}}\n"
)
_PROJECTIONS = "".join(f"P{i}: 30 0 16 {-3 * i} 0 30 12 0 0 0 1 0\n" for i in range(4))
_TRAJECTORIES = {
    "tum.txt": _TUM,
    "kitti.txt": _KITTI,
    "kitti-indexed.txt": _rows("{i} 1 0 0 {i} 0 1 0 0.5 0 0 1 0 0 0 0 1"),
    "euroc.csv": _EUROC,
    "tartanair.txt": _TARTANAIR,
    "named.csv": 'A title\n"sec";nsec;x [mm];y;z;qw;qx;qy;qz\n' + _rows('{i};500;"{i},5";0;0;1;0;0;0'),
}
_CALIBRATIONS = {
    "line.txt": "30 30 16 12 0.01 0 0 0 0\n",
    "named.csv": "name,fx,fy,cx,cy,k1,w,h\nleft,30,30,16,12,0.01,32,24\n",
    "matrix.txt": "30 0 16\n0 30 12\n0 0 1\n0.01 0 0 0\n",
    "printed.txt": "K = [[30. 0. 16.]\n [0. 30. 12.]\n [0. 0. 1.]]\n",
    "assigned.txt": "fx = 30\nfy = 30\ncx: 16\ncy 12\nwidth = 32\nheight = 24\n",
    "kitti.txt": _PROJECTIONS,
    "colmap.txt": "# Cameras\n1 OPENCV 32 24 30 30 16 12 0.01 0 0 0\n",
    "colmap-binary.bin": struct.pack("<QiiQQ4d", 1, 1, 2, 32, 24, 30, 16, 12, 0.01),
    "euroc.yaml": _SENSOR,
    "kalibr.yaml": _KALIBR,
    "ros.json": {
        **{"width": 32, "height": 24, "distortion_model": "plumb_bob", "D": [0.01, 0, 0, 0, 0]},
        **{"K": [30, 0, 16, 0, 30, 12, 0, 0, 1], "R": [1, 0, 0, 0, 1, 0, 0, 0, 1]},
        "P": [30, 0, 16, -3, 0, 30, 12, 0, 0, 0, 1, 0],
    },
    "opencv.yml": f"%YAML:1.0\n---\nM1: !!opencv-matrix\n  data:{_K}\nM2: {_K}\nD1: [0.01, 0, 0, 0]\n"
    "R: [1, 0, 0, 0, 1, 0, 0, 0, 1]\nT: [-0.1, 0, 0]\n",
    "orb-slam.yaml": "Camera.fx: 30\nCamera.fy: 30\nCamera.cx: 16\nCamera.cy: 12\nCamera.bf: 3\n"
    "Camera.width: 32\nCamera.height: 24\nCamera.type: PinHole\nDepthMapFactor: 1000\n",
}


def _calibration(name: str, content: Any) -> Target:
    """With a stereo pair to fit it to, since many numbers do their harm only then."""

    def read(folder: Path) -> Any:
        return read_rig([folder / name]), _recording(folder / "pair", calib=folder / name)

    pair = _images("pair/left/{i}.png", count=1) | _images("pair/right/{i}.png", count=1)
    return Target({name: content, **pair, **_images("pair/depth/{i}.png", np.uint16, 1)}, read)


def _recording(path: Path, **options: Any) -> Any:
    recording = open_recording(path, **options)
    for note in recording.notes:  # Bad ground truth is refused in a note, and the frames still open.
        if " is left out: " in note and note.startswith(("the ground truth", "the model")):
            raise UserError(note)
    return describe_recording(recording), recording.stamps, recording.camera, recording.truth


_POSES_AND_CAMERAS = {
    **{f"trajectory-{Path(x).stem}": _one(x, text, read_trajectory) for x, text in _TRAJECTORIES.items()},
    "extrinsic": _one("a.yaml", _KALIBR, lambda path: read_extrinsic(str(path))),
    "extrinsic-numbers": _one("a.txt", "1 0.5 0\n0 0.6 0 0.8\n", lambda path: read_extrinsic(str(path))),
    **{f"calibration-{Path(x).stem}": _calibration(x, text) for x, text in _CALIBRATIONS.items()},
}

# Recordings.

_LISTED = _images("rgb/{i}.png") | _images("depth/{i}.png", np.uint16)
_FLIGHT = {
    "camera_data": {"color_left": np.array([b"a/0.png", b"a/1.png", b"a/2.png"])},
    "groundtruth": {"position": np.ones((3, 3)), "attitude": np.full((3, 4), 0.5)},
}
_POSED_IMAGE = {
    **{"file_path": "images/0.png", "depth_file_path": "depths/0.png", "fl_x": 31},
    "transform_matrix": np.eye(4).tolist(),
}
_IMU_ROWS = "".join(f"{k / 100},{k % 3},0.{k},-0.{k},0.{k},-0.{k},9.{k}\n" for k in range(12))
_IMU_YAML = (
    "imu0:\n  gyroscope_noise_density: 1e-4\n  accelerometer_noise_density: 0.002\n"
    "  gyroscope_random_walk: 1e-5\n  accelerometer_random_walk: 0.003\n"
    f"cam0:\n  timeshift_cam_imu: 0.01\n  T_cam_imu: {np.eye(4).tolist()}\n"
)


def _imu(path: Path) -> Any:
    recording = open_recording(path)
    if recording.imu is None:
        raise UserError(str(recording.imu_notes))
    return describe_recording(recording), recording.imu


def _gopro_payload(second: int) -> bytes:
    """Of a stabilised video. It has few samples, so that most damage is to the entries' headers."""
    times = second + np.arange(5) / 5
    level = np.column_stack([np.ones(5), 0.02 * rates(times)])
    sensors = (
        ("GYRO", rates(times), 3755),
        ("ACCL", forces(times), 418),
        ("CORI", level, 32767),
        ("IORI", level, 32767),
    )
    return entry("DEVC", [stream(*sensor, 5 * second + 5, second + 0.1, "YxZ") for sensor in sensors])


def _gopro(folder: Path) -> Any:
    payloads = [(folder / f"{second}.bin").read_bytes() or b"x" for second in range(2)]
    return _imu(save_gopro(folder / "a.mp4", payloads, EISE="Y"))


_RECORDINGS = {
    "recording-imu": Target(
        _images("rgb/{i}.png")
        | {"times.txt": _rows("0.0{i}"), "imu.yaml": _IMU_YAML}
        | {"imu.csv": "time [s],wx,wy,wz (deg/s),ax,ay,az\n" + _IMU_ROWS},
        _imu,
    ),
    "recording-gopro": Target({f"{second}.bin": _gopro_payload(second) for second in range(2)}, _gopro),
    "recording-plain": Target(
        _LISTED
        | {"times.txt": "time [ms]\n" + _rows("1600000000{i}00"), "groundtruth.txt": _TUM}
        | {"actions.txt": "forward\n2\n", "depth_scale.txt": "1000\n"},
        _recording,
    ),
    "recording-depth-array": Target(
        _images("rgb/0.png") | {"depth/0.npy": _array(np.ones((24, 32), np.float32))}, _recording
    ),
    "recording-untimed": Target(
        _images("rgb/1{i}.png") | {"groundtruth.txt": _rows("1{i} 0 0 {i} 0 0 0 1")}, _recording
    ),
    "recording-tum": Target(
        _LISTED | {f"{x}.txt": _rows(f"1600000000.{{i}} {x}/{{i}}.png") for x in ("rgb", "depth")}, _recording
    ),
    "recording-associated": Target(
        _LISTED | {"associations.txt": _rows("0.{i} depth/{i}.png 0.{i} rgb/{i}.png")}, _recording
    ),
    "recording-kitti": Target(
        _images("image_2/{i}.png") | {"calib.txt": _PROJECTIONS, "poses.txt": _KITTI}, _recording
    ),
    "recording-euroc": Target(
        {f"cam{n}/data.csv": "#timestamp,filename\n" + _rows("1600000000{i}00000000,{i}.png") for n in "01"}
        | {"cam0/sensor.yaml": _SENSOR, "cam1/sensor.yaml": _SENSOR.replace("-0.1", "0")}
        | {"state_groundtruth_estimate0/data.csv": _EUROC}
        | _images("cam0/data/{i}.png")
        | _images("cam1/data/{i}.png"),
        _recording,
    ),
    "recording-tartanair": Target(_images("image_left/{i}.png") | {"pose_left.txt": _TARTANAIR}, _recording),
    "recording-7-scenes": Target(
        _images("frame-{i}.color.png") | {"frame-0.pose.txt": "1 0 0 2\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"},
        lambda folder: _recording(folder, fov_deg=60),
    ),
    "recording-scannet": Target(
        _images("color/{i}.png")
        | _images("depth/{i}.png", np.uint16)
        | {
            f"intrinsic/intrinsic_{x}.txt": "30 0 16 0\n0 30 12 0\n0 0 1 0\n0 0 0 1\n"
            for x in ("color", "depth")
        }
        | {"pose/0.txt": "1 0 0 2\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"},
        _recording,
    ),
    "recording-colmap": Target(
        _images("images/{i}.png")
        | {"sparse/cameras.txt": _CALIBRATIONS["colmap.txt"]}
        | {"sparse/images.txt": _rows("{i} 1 0 0 0 0.5 0 {i} 1 {i}.png\n3.5 4 -1")},
        _recording,
    ),
    "recording-colmap-binary": Target(
        _images("images/{i}.png")
        | {"sparse/cameras.bin": _CALIBRATIONS["colmap-binary.bin"]}
        | {"sparse/images.bin": struct.pack("<QI7dI6sQddq", 1, 1, 1, *[0] * 6, 1, b"0.png", 1, 3, 4, -1)},
        _recording,
    ),
    "recording-nerfstudio": Target(
        _images("images/{i}.png")
        | _images("depths/{i}.png", np.uint16)
        | {"transforms.json": {"fl_x": 30, "w": 32, "h": 24, "k1": 0.01, "frames": [_POSED_IMAGE]}},
        _recording,
    ),
    "recording-mid-air": Target(
        _images("color_left/trajectory_0/{i}.png") | {"sensor_records.hdf5": {"trajectory_0": _FLIGHT}},
        lambda folder: _recording(folder / "color_left/trajectory_0"),
    ),
}

# Annotations.


def _keypoints(read: Callable[[Path], Any], name: str, content: Any) -> Target:
    def read_and_write(folder: Path) -> Any:
        labels = read(folder / name)
        return labels, format_coco(labels), format_csv(labels.skeleton, labels.instances)

    return Target({name: content, **_images("{i}.png")}, read_and_write)


def _pages(root: Path) -> Any:
    (labels,) = load_members(WatershedConfig(root=root))
    return [(x.objects, x.read_masks and x.read_masks()) for pages in labels.splits.values() for x in pages]


def _voc(low: float, high: float) -> str:
    box = f"<xmin>{low}</xmin><ymin>{low}</ymin><xmax>{high}</xmax><ymax>{high}</ymax>"
    return (
        '<?xml version="1.0"?>\n<annotation><size><width>32</width><height>24</height></size>'
        + f"\n<object><name>cat</name><difficult>0</difficult><bndbox>{box}</bndbox></object>" * 2
        + "\n</annotation>\n"
    )


_COCO = {
    "images": [{"id": 1, "file_name": "0.png", "width": 32, "height": 24}],
    "categories": [
        {"id": 1, "name": "cat", "keypoints": ["l_ear", "r_ear"], "skeleton": [[1, 2]], "sigmas": [0.1, 0.1]},
        {"id": 2, "name": "dog", "keypoints": ["l_ear"]},
    ],
    "annotations": [
        {"image_id": 1, "category_id": 1, "keypoints": [3, 4, 2, 0, 0, 0], "bbox": [1, 1, 9, 9], "area": 81}
    ],
}
_SKELETON = """\
landmarks: [nose, left_ear, right_ear]
categories: [{name: cat, landmarks: [nose, 1, 2], normalise_by: [1, 2], box_class: pet}, {name: dog}]
limbs: [[nose, left_ear], [0, 2]]
mirror: [[1, 2]]
sigmas: 0.1
"""
_NODE = (
    "<Node><ClassName>dot</ClassName><Top>2</Top><Left>3</Left><Width>2</Width><Height>3</Height>{}</Node>"
)
_NODES = f"<Nodes>\n{_NODE.format('<Mask>0:1 1:5</Mask>')}\n{_NODE.format('')}</Nodes>"
_SCORES = {
    "categories": {"1": {"name": "dot", "annotation_set": "deepscores", "color": 1}},
    "images": [{"id": 1, "filename": "0.png", "width": 32, "height": 24}],
    "annotations": {
        "7": {
            "a_bbox": [2, 2, 9, 9],
            "o_bbox": [2, 2, 9, 2, 9, 9, 2, 9],
            "cat_id": ["1", None],
            "img_id": "1",
        }
    },
}
_ANNOTATIONS = {
    "keypoints-csv": _keypoints(
        read_csv, "a.csv", "image_id,image_category,l_ear,r_ear\n" + _rows("{i}.png,cat,3_4_1,5_{i}_0")
    ),
    "keypoints-coco": _keypoints(read_coco, "a.json", _COCO),
    "keypoints-skeleton": _one("a.yaml", _SKELETON, lambda path: from_bytes(to_bytes(read_skeleton(path)))),
    "watershed-voc": Target(
        {"Annotations/0.xml": _voc(2, 9), "ImageSets/Main/train.txt": "0\n", "classes.txt": "cat\ndog\n"}
        | _images("JPEGImages/{i}.png", count=1)
        | _images("SegmentationObject/{i}.png", count=1),
        _pages,
    ),
    "watershed-deepscores": Target(
        {"segmentation_detection/xml_annotations/0.xml": _voc(0.1, 0.5)}
        | {"DeepScores_classification/class_names.csv": "id,name\n1,cat\n2,dog,x\n"}
        | _images("segmentation_detection/images_png/{i}.png", count=1)
        | _images("segmentation_detection/pix_annotations_png/{i}.png", count=1),
        _pages,
    ),
    "watershed-deepscores-2": Target(
        {"a.json": _SCORES} | _images("images/0.png") | _images("segmentation/0_seg.png"), _pages
    ),
    "watershed-muscima": Target(
        {"xml_annotations/0.xml": _NODES} | _images("images_png/0.png"),
        _pages,
    ),
    "watershed-dota": Target(
        {"train/labelTxt/0.txt": "gsd:0.1\n" + _rows("2 2 9 3 9 9 {i} 9 ship 0")}
        | _images("train/images/0.png"),
        _pages,
    ),
}

# Indexes, and what jvo wrote itself.


def _sequences(root: Path) -> Any:
    source = hdf5_source(root, None, images=True)
    return [source.read(split, index) for split, size in source.sizes.items() for index in range(size)]


def _run(run: Path) -> Any:
    """All that reads a run's two records: `jvo info`, resuming, and a sweep's ranking."""
    lines = describe_run(run)
    check_resumable(run, 4)
    ranking = sweep.rank(sweep.read_rows(run.parent, [{}], [sweep.Run(run.name, 0, {})] * 2, "loss"), "min")
    record = (run / "run.json").read_bytes()
    write_description(run, {}, parameters=1, devices="")
    (run / "run.json").write_bytes(record)
    return str(lines).encode(), ranking


def _sweep_folder(folder: Path) -> None:
    with sweep.claim(folder, {"seed": 0}, [sweep.Run("trial-0", 0, {"seed": 1})]):
        pass


def _tracked(folder: Path) -> Any:
    tracked = open_tracked(folder)
    return tracked[1:], tracked.trusted(3.0)


_PAIR = {
    **{f"{x}_agent_state": {"position": [1, 0, 2], "rotation": [1, 0, 0, 0]} for x in ("source", "target")},
    **{f"{x}_{y}_path": "rgb/room/0_1_a.png" for x in ("source", "target") for y in ("frame", "depth_map")},
    **{"action": ["MOVE_FORWARD"], "collision": False},
}
_SPEC = {"max_seq_len": 3, "n_actions": 2, "state_dim": 2, "states_mean": [0, 1], "states_std": 1}
_PYTHON_SPEC = """\
import numpy as np
dataset_spec = AttrDict(max_seq_len=3, n_actions=2, state_dim=2, dataset_class=Maze,
    states_std=np.array([1, 2.5]), split={'train': 0.5, 'val': 0.5})
"""
_SEQUENCE = {
    **{"pad_mask": np.ones(3), "states": np.ones((3, 2)), "actions": np.ones((2, 2))},
    "images": np.zeros((3, 1, 4, 4, 3), np.uint8),
}
_INDEXES = {
    "pairs-index": _one("room.json.gz", {"dataset": [_PAIR, _PAIR]}, read_index),
    "prediction-spec": Target(
        {"dataset_spec.json": _SPEC | {"maze": {"rooms": 2}, "split": {"train": 1}}}, read_spec
    ),
    "prediction-spec-python": Target({"dataset_spec.py": _PYTHON_SPEC}, read_spec),
    "prediction-hdf5": Target(
        {"dataset_spec.json": _SPEC, "hdf5/train/a.h5": {"traj_per_file": 1, "traj0": _SEQUENCE}}, _sequences
    ),
    "tracked": Target(
        {
            "summary.json": {
                **{"format_version": 1, "recording": "clip", "metric_scale": True, "restarts": [2]},
                "selection": [0, None, 1],
                "recording_options": {"fov_deg": 60, "baseline": 0.1, "calib": [], "image_topic": None},
            },
            "trajectory.txt": _rows("{i} 0 0 {i} 0 0 0 1"),
            "frames.csv": "frame,state,cov_00,cov_11,cov_22,cov_33,cov_44,cov_55\n"
            + _rows("{i},tracking" + ",1e-6" * 6),
            **_images("clip/{i}.png"),
        },
        _tracked,
    ),
    "run": Target(
        {
            "a/run.json": {"format_version": 1, "parameters": 43, "started": "today", "resumed": [{}]},
            "a/results.json": {"step": 4, "metrics": {"loss": 0.5, "mae": None}, "baselines": {}},
        },
        lambda folder: _run(folder / "a"),
    ),
    "sweep-record": Target(
        {"sweep.json": {"format_version": 1, "config": {"seed": 0}, "runs": {"trial-0": {"seed": 1}}}},
        _sweep_folder,
    ),
}

TARGETS = _CONFIGS | _POSES_AND_CAMERAS | _RECORDINGS | _ANNOTATIONS | _INDEXES
