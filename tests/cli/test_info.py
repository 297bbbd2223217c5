import re
import subprocess
import sys

import numpy as np
import pytest

from tests.recordings.scene import ONE_LINE, flat, pose, row, save, save_flat_frames, seven


@pytest.fixture
def info(jvo):
    def call(*arguments):
        status, out, err = jvo("info", *arguments)
        assert (status, err) == (0, "")
        return dict(re.split(r"  +", line, maxsplit=1) for line in out.splitlines())

    return call


@pytest.fixture
def folder(tmp_path):
    save_flat_frames(tmp_path / "images", 5)
    save_flat_frames(tmp_path / "right", 5)
    for k in range(5):
        save(tmp_path / f"depth/{k:06d}.png", flat(10000, dtype=np.uint16))
    save(tmp_path / "times.txt", "0\n0.1\n0.2\n0.3\n0.4\n")
    save(tmp_path / "actions.txt", "forward\nforward\nleft\nforward\n")
    save(tmp_path / "groundtruth.txt", "".join(row(k / 10, seven(pose(k))) for k in range(1, 4)))
    return tmp_path


def test_a_recording_is_described(info, folder):
    calib = save(folder / "camera.txt", ONE_LINE)
    assert info(folder, "--calib", calib, "--depth-scale", 5000, "--baseline", 0.12) == {
        "layout": "folder of images",
        "frames": "5",
        "rate": "10 Hz over 0.40 s",
        "size": "80x60, grey",
        "camera": "fx 60, fy 62, cx 39, cy 30.5; 67 degrees wide",
        "baseline": "0.1200 m",
        "depth": "median 2.000 m; 100% of pixels have a reading",
        "IMU": "none",
        "ground truth": "3 poses, which cover 3 of the 5 frames; a path of 2.00 m",
        "actions": "3 forward, 1 left, 0 right",
    }


def test_what_is_unknown_names_the_flag_that_gives_it(info, folder):
    rows = info(folder)
    assert (
        "--calib" in rows["camera"] and "--baseline" in rows["baseline"] and "--depth-scale" in rows["depth"]
    )
    assert "check --depth-scale" in info(folder, "--depth-scale", 1)["depth"]


def test_flags_select_a_part(info, folder):
    rows = info(folder, "--start", 1, "--stop", 4, "--stride", 2, "--fov", 90)
    assert (rows["frames"], rows["rate"], rows["camera"][:5]) == ("2", "5 Hz over 0.20 s", "fx 40")


def test_kittis_colour_cameras_are_chosen_by_a_flag(info, tmp_path):
    save_flat_frames(tmp_path / "image_0", 2)
    save_flat_frames(tmp_path / "image_2", 3)
    assert (info(tmp_path)["frames"], info(tmp_path, "--colour")["frames"]) == ("2", "3")


def test_a_trajectory_is_described(info, folder):
    rows = info(folder / "groundtruth.txt")
    assert "TUM" in rows.pop("format")
    assert rows == {
        "poses": "3",
        "times": "0.100 to 0.300 s: 0.20 s at 10 Hz",
        "path": "2.000 m",
        "extent": "2.000 x 0.000 x 0.000 m",
    }


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("name", ["images/000004.png", "images/000000.png", "depth/000002.png"])
def test_a_file_cut_short_is_named_and_the_rest_described(info, folder, name, dtype):
    for k in range(5):
        save(folder / f"images/{k:06d}.png", flat(k, dtype=dtype))
    (folder / name).write_bytes((folder / name).read_bytes()[:60])
    rows = info(folder, "--depth-scale", 5000)
    assert (rows["frames"], rows["size"], rows["depth"][:14]) == ("5", "80x60, grey", "median 2.000 m")
    assert rows["note"].startswith(f"{folder / name}: cannot be decoded")


def test_a_flight_with_no_images_is_described_by_its_ground_truth(info, tmp_path):
    poses = "".join(f"{1403636579 + k}000000000,{k},0,0,1,0,0,0\n" for k in range(3))
    save(tmp_path / "mav0/state_groundtruth_estimate0/data.csv", poses)
    assert (info(tmp_path)["poses"], info(tmp_path)["path"]) == ("3", "2.000 m")


def test_bad_input_gives_one_line_and_status_2(jvo, folder):
    for k in range(5):
        save(folder / f"right/{k:06d}.png", "damaged")
    for arguments, words in [
        ([folder], "000000.png: cannot be decoded"),
        ([folder / "depth"], f"part of the recording {folder}."),
        ([folder / "times.txt"], "It was read as a trajectory"),
        ([folder / "absent"], "does not exist"),
        ([folder / "images/000000.png"], "Give its folder"),
        ([folder / "groundtruth.txt", "--stride", 2], "--stride is for a recording"),
    ]:
        status, out, err = jvo("info", *arguments)
        assert (status, out, err.count("\n")) == (2, "", 1) and words in err


def test_neither_jax_nor_tensorflow_is_imported(folder):
    script = (
        "import sys; from jvo.cli import run; "
        "assert [run(['info', path]) for path in sys.argv[1:]] == [0, 0]; "
        "assert not {'jax', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder, folder / "groundtruth.txt"], check=True)
