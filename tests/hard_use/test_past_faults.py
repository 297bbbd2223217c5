"""Inputs that once gave a traceback, a warning, a number that is not finite, or no answer."""

import gzip

import h5py
import numpy as np
import pytest

from jvo.errors import UserError
from jvo.support.plain_yaml import parse_yaml
from tests.hard_use.fuzz import read_strictly, write_files
from tests.hard_use.fuzz_targets import TARGETS

LONG, FLIGHT = "x" * 300, "trajectory_0/groundtruth"


def edited(folder, target, file, old, new):
    """Replaces some text of a fuzzer's file or, in HDF5, an array."""
    write_files(folder, TARGETS[target].files)
    if file.endswith((".h5", ".hdf5")):
        with h5py.File(folder / file, "r+") as root:
            del root[old]
            root[old] = new
    else:
        data = (gzip.decompress if file.endswith(".gz") else bytes)((folder / file).read_bytes())
        assert old.encode() in data
        write_files(folder, {file: data.replace(old.encode(), new.encode(), 1)})
    return TARGETS[target], folder


REFUSED = {
    # Names that the system cannot take.
    "long base": ("config", "a.yaml", "b.yaml", LONG, "no such config file"),
    "null in a home": ("config", "a.yaml", "b.yaml", r'"~\0"', "no such config file"),
    "surrogate in a path": ("config", "a.yaml", "runs/a", r'"\ud800"', "out must be a path"),
    "long listed image": ("recording-tum", "rgb.txt", "rgb/1", LONG, "is listed in rgb.txt, but is missing"),
    "long recording": ("tracked", "summary.json", "clip", LONG, "which is not there now"),
    "null in a calibration's name": (
        "tracked",
        "summary.json",
        '60, "baseline": 0.1, "calib": [',
        r'null, "calib": ["\u0000"',
        "cannot be read",
    ),
    # YAML and Python that their parsers stumble over.
    "no such character": ("config", "a.yaml", "runs/a", r'"\UFFFFFFFF"', "is not valid YAML"),
    "empty number": ("config", "a.yaml", "seed: 1", "seed: !!float", "is not valid YAML"),
    "endless hexadecimal": ("config", "a.yaml", "seed: 1", "seed: !!int 0x" + "f" * 9999, "not valid YAML"),
    "endless literal": (
        "prediction-spec-python",
        "dataset_spec.py",
        "=3",
        "=0x" + "f" * 9999,
        ":2: this file",
    ),
    "open bracket in an array": ("recording-depth-array", "depth/0.npy", "}", " ", "its header is damaged"),
    # Numbers that overflow later.
    "huge projection": ("calibration-kitti", "kitti.txt", "30", "1e308", ":1: a value is over the limit"),
    "huge pose": ("recording-7-scenes", "frame-0.pose.txt", "1", "1e160", ":1: a value is over the limit"),
    "huge transform": (
        "calibration-kalibr",
        "kalibr.yaml",
        "cnm1: [1",
        "cnm1: [1e160",
        "'T_cn_cnm1' must be",
    ),
    "huge focal length": ("calibration-colmap", "colmap.txt", "30", "1e308", "over the limit of 1e"),
    "tiny focal length": ("calibration-line", "line.txt", "30", "1e-320", "Calibrate the camera"),
    "tiny projection": ("calibration-ros", "ros.json", '"P": [30', '"P": [1e-300', "not that of a camera"),
    "tiny baseline": ("calibration-opencv", "opencv.yml", "-0.1", "-1e-320", "puts the right camera at"),
    "huge option": ("tracked", "summary.json", "60", "9" * 400, "the field of view is"),
    "huge baseline": ("tracked", "summary.json", "0.1", "9" * 400, "the baseline is"),
    "huge rotation": ("pairs-index", "room.json.gz", "[1, 0, 0,", "[1e160, 0, 0,", "record 1: a position"),
    "endless area": ("keypoints-coco", "a.json", "81", "Infinity", "area is wrong"),
    "huge range": ("sweep", "sweep.yaml", "min: -1, max: 1", "min: -1e308, max: 1e308", "min must be"),
    "huge position": (
        "recording-mid-air",
        "sensor_records.hdf5",
        f"{FLIGHT}/position",
        np.full((3, 3), 1e300),
        "is over",
    ),
    "huge state": ("prediction-hdf5", "hdf5/train/a.h5", "traj0/states", np.full((3, 2), 1e300), "is over"),
    # Values of the wrong type.
    "complex position": (
        "recording-mid-air",
        "sensor_records.hdf5",
        f"{FLIGHT}/position",
        np.full((3, 3), 1j),
        "complex",
    ),
    "no camera": (
        "prediction-hdf5",
        "hdf5/train/a.h5",
        "traj0/images",
        np.zeros((3, 0, 2, 2, 3), "u1"),
        "of shape",
    ),
    "half a sequence": ("prediction-hdf5", "hdf5/train/a.h5", "traj_per_file", 0.5, "number of its groups"),
    "link to itself": (
        "prediction-hdf5",
        "hdf5/train/a.h5",
        "traj0",
        h5py.SoftLink("traj0"),
        "cannot be used",
    ),
    "runs as text": ("sweep-record", "sweep.json", '"runs": {', '"runs": "", "x": {', "is damaged"),
    "metric as text": ("run", "a/results.json", "0.5", '"good"', "is damaged"),
    "metrics as a list": ("run", "a/results.json", '"metrics": {', '"metrics": [], "x": {', "is damaged"),
    "step as a section": ("run", "a/results.json", "4", "{}", "is damaged"),
    "resumed as a number": ("run", "a/run.json", "[{}]", "1", "is damaged"),
}
READ = {
    "many spaces": ("calibration-assigned", "assigned.txt", "fx", "note" + " " * 500_000 + "\nfx"),
    "many blank lines": ("calibration-orb-slam", "orb-slam.yaml", "Camera.fy", "\n" * 60_000 + "Camera.fy"),
    "unknown escape": ("prediction-spec-python", "dataset_spec.py", "Maze", r"'C:\data'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused(name, tmp_path):
    *edit, message = REFUSED[name]
    with pytest.raises(UserError, match=message):
        read_strictly(*edited(tmp_path, *edit))


@pytest.mark.parametrize("name", READ)
def test_is_read(name, tmp_path):
    target, folder = edited(tmp_path, *READ[name])
    assert read_strictly(target, folder) is not None


def test_a_vanishing_depth_scale_is_unknown_and_not_an_infinite_depth(tmp_path):
    rig, _ = read_strictly(*edited(tmp_path, "calibration-orb-slam", "orb-slam.yaml", "1000", "1e-320"))
    assert rig.depth_scale is None


def test_no_tag_gives_more_than_plain_data():
    text = "[!!set {a}, !!binary AA==, !!timestamp 2024-01-01, !!omap [a: 1], !!int '1_0']"
    assert parse_yaml(text, "") == [{"a": None}, "AA==", "2024-01-01", [{"a": 1}], 10]
