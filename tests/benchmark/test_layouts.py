"""Results and references are found however they are kept, and an ambiguous layout is named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.benchmark.naming import SequenceIndex, words_of
from jvo.trajectory import write_trajectory
from tests.benchmark.rings import ring, save, values, write
from tests.trajectory.paths import poses, save_kitti


@pytest.mark.parametrize(
    "layout",
    [
        "{sequence}/run{run}/trajectory.txt",
        "run{run}/{sequence}.txt",
        "run_0{run}/{sequence}/CameraTrajectory.txt",
        "{sequence}_{run}.TXT",
        "{sequence}/{run}/poses.tum",
        "kitti{sequence}_seed{run}/estimate.txt",
        "seq{sequence}/stamped_traj_estimate{run}.txt",
        "{sequence}/traj_0{run}.txt",
        "2025-01-0{run}_10-00-01/ours-{sequence}.csv",
    ],
)
def test_repeated_runs_give_their_median_and_sequences_their_mean(table, layout):
    for sequence, errors in {"00": (0.1, 0.9, 0.2), "01": (0.5, 0.4, 0.3)}.items():
        for run, error in enumerate(errors):
            save("ours/" + layout.format(sequence=sequence, run=run), error=error)
    ours = table("ours")["ours"]
    assert values(ours) == pytest.approx({"00": 0.2, "01": 0.4})
    assert ours["mean"]["value"] == pytest.approx(0.3)
    assert [len(cell["runs"]) for cell in ours["sequences"].values()] == [3, 3]


@pytest.mark.parametrize(
    ("reference", "result", "column"),
    [
        ("rgbd_dataset_freiburg1_desk/groundtruth.txt", "fr1/desk.txt", "freiburg1_desk"),
        ("rgbd_dataset_freiburg1_desk2-groundtruth.txt", "fr1_desk2.txt", "freiburg1_desk2"),
        ("rgbd_dataset_freiburg1_desk/groundtruth.txt", "fr1_desk_2.txt", "freiburg1_desk"),
        ("V1_01_easy.txt", "f_dataset-V101_stereo.txt", "V1_01_easy"),
        ("MH01_GT.txt", "MH_01_easy/vio.csv", "MH01"),
        ("dataset-room1_512_16/gt.txt", "room1.txt", "room1_512_16"),
        ("fire/seq-01/poses.txt", "fire_seq01.txt", "fire/seq-01"),
    ],
)
def test_a_sequence_is_known_by_its_usual_spellings(table, reference, result, column):
    save("data/fr1_desk_with_person/gt.txt", "data/chess/seq-01/gt.txt", "data/V1_02/gt.txt", radius=3)
    save(f"data/{reference}")
    save(f"ours/{result}", error=0.1)
    assert values(table("ours", truth="data")["ours"]) == pytest.approx({column: 0.1})


@given(st.lists(st.text("mhvrunseq012é_-. ", max_size=12), min_size=1, max_size=3))
def test_any_name_finds_its_own_sequence(parts):
    words = [words for part in parts if (words := words_of(part))]
    assert SequenceIndex({"it": words}).match(parts).sequences == ["it"] * bool(words)


def test_the_files_beside_a_trajectory_are_not_runs(table):
    save("orb/00/CameraTrajectory.txt", "orb/01/trajectory.txt", error=0.2)
    save("orb/00/KeyFrameTrajectory.txt", "orb/00/stamped_groundtruth.txt", "orb/01/odometry.txt")
    write("orb/01/summary.json", '{"metric_scale": true}')
    write("orb/00/output.txt", "Tracking began.\n")
    write("orb/00/timing.csv", "1,2,3,4\n2,3,4,5\n")
    Path("orb/00/run1").symlink_to(".")
    orb = table("orb")["orb"]
    assert values(orb) == pytest.approx({"00": 0.2, "01": 0.2})
    assert [len(cell["runs"]) for cell in orb["sequences"].values()] == [1, 1]


@pytest.mark.parametrize(
    ("written", "empty", "statuses"),
    [
        (["00/run1/a.txt", "00/run2/a.txt"], "00/run3", ["whole", "whole", "failed"]),
        (["00/1/a.txt"], "00/2", ["whole", "failed"]),
        (["run1/00.txt", "run2/00.txt", "run3/01.txt"], "run3", ["whole", "whole", "failed"]),
        (["01/a.txt"], "00/plots", ["failed"]),
        (["run1/00.txt", "run2/01.txt"], "plots", ["whole"]),
        (["00/a.txt"], "11", ["whole"]),
    ],
)
def test_a_run_that_left_only_its_folder_has_failed(table, written, empty, statuses):
    save(*(f"ours/{name}" for name in written))
    Path("ours", empty).mkdir(parents=True, exist_ok=True)
    assert [run["status"] for run in table("ours")["ours"]["sequences"]["00"]["runs"]] == statuses


def test_patterns_and_names_pick_methods_from_one_folder(table):
    save("all/00_gt.txt")
    save("all/00_mono.txt", error=0.3)
    save("all/00_stereo.txt", "lr=0.1/00.txt", error=0.1)
    methods = table("Mono=all/*_mono.txt", "a=b=all/*_stereo.txt", "lr=0.1", truth="all")
    assert {name: values(method)["00"] for name, method in methods.items()} == pytest.approx(
        {"Mono": 0.3, "a=b": 0.1, "lr=0.1": 0.1}
    )


def test_a_method_may_be_one_result_that_is_named_after_its_sequence(table):
    save("mono_01/trajectory.txt", error=0.1)
    save("mono_01/11/trajectory.txt")
    assert values(table("mono_01")["mono_01"]) == pytest.approx({"01": 0.1})


def test_sequences_chooses_and_orders_the_columns(table):
    save("ours/00.txt", "ours/02_a.txt", "ours/02_b.txt", "truth/02.txt")
    cells = table("ours", "--sequences", "seq01,00")["ours"]["sequences"]
    assert [(name, cell["status"]) for name, cell in cells.items()] == [("01", "missing"), ("00", "whole")]


@pytest.mark.parametrize("truth", ["kitti", "kitti/poses"])
def test_kittis_poses_pair_with_rows_and_with_times(table, truth):
    write("kitti/sequences/00/times.txt", "\n".join(map(str, ring().stamps)))
    write("kitti/poses/00.txt")
    write("rows/00.txt")
    save_kitti("kitti/poses/00.txt", ring().T_world_camera)
    save_kitti("rows/00.txt", ring(0.1).T_world_camera)
    save("times/00.txt", error=0.2, rows=np.arange(100) % 10 < 8)
    methods = table("rows", "times", "--tolerance", 0.02, truth=truth)
    assert [values(method)["00"] for method in methods.values()] == pytest.approx([0.1, 0.2], rel=1e-3)


def test_pairing_by_index_leaves_keyframes_to_their_times(table):
    save("keyframes/00.txt", rows=slice(None, None, 5), error=0.1)
    write("stopped/00.txt")
    save_kitti("stopped/00.txt", ring().T_world_camera[:40])
    assert table("stopped")["stopped"]["sequences"]["00"]["status"] == "failed"
    keyframes, stopped = (
        method["mean"] for method in table("keyframes", "stopped", "--associate", "index").values()
    )
    assert (keyframes["value"], stopped["coverage"]) == pytest.approx((0.1, 0.4))


def test_bags_and_colmap_models_are_results_and_a_bag_a_reference(jvo, table):
    save("estimate.txt", error=0.1)
    for source, bag in (("estimate.txt", "ros/00.bag"), ("truth/00.txt", "bags/00.bag")):
        Path(bag).parent.mkdir()
        assert jvo("convert", source, bag)[0] == 0
    assert values(table("ros", truth="bags")["ros"]) == pytest.approx({"00": 0.1})
    rows = (
        f"{i + 1} 1 0 0 0 {-x} {-y} {-z} 1 {i:06}.png\n\n"
        for i, (x, y, z) in enumerate(ring(radius=2).positions)
    )
    images = "".join(rows)
    for model in "01":  # The second is a fragment of the same run.
        write(f"colmap/00/sparse/{model}/images.txt", images)
        write(f"colmap/00/sparse/{model}/cameras.txt", "1 PINHOLE 64 48 50 50 32 24\n")
    colmap = table("colmap")["colmap"]
    assert (colmap["alignment"], len(colmap["sequences"]["00"]["runs"])) == ("sim3", 1)
    assert values(colmap) == pytest.approx({"00": 0}, abs=1e-9)


def test_each_method_meets_the_ground_truth_of_its_own_sensor(table):
    body, T_body_camera = ring(), poses([0, 0.5, 0])[0]
    body.T_world_camera[1::2, :3, :3] = np.diag([1, -1, -1])  # So the lever arm alternates, as an error does.
    files = {
        "euroc/MH_01/mav0/state_groundtruth_estimate0/data.csv": body,
        "plain/MH_01.csv": body,
        "imu/MH_01.csv": body,
        "camera/MH_01.csv": body.of_frame(T_body_camera),
    }
    for path, trajectory in files.items():
        write(path)
        write_trajectory(path, trajectory, "euroc")
    write("euroc/MH_01/mav0/cam0/sensor.yaml", f"T_BS: {{data: {T_body_camera.ravel().tolist()}}}")
    for truth, flags, expected in [
        ("euroc", [], [0.5, 0]),
        ("euroc", ["--body", "imu"], [0, 0]),
        ("plain", [], [0, 0.5]),
        ("plain", ["--body", "imu", "--extrinsic", "0 0.5 0 0 0 0 1"], [0, 0]),
    ]:
        methods = table("imu", "camera", *flags, truth=truth)
        assert [values(method)["MH_01"] for method in methods.values()] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("files", "arguments", "message"),
    [
        (["a/00_mono.txt", "a/00_stereo.txt"], ["a"], "a/00_mono.txt and a/00_stereo.txt are both results"),
        (["a/epoch_1/00.txt", "a/epoch_2/00.txt"], ["a"], "differ by more than a run's number"),
        (["a/01/00.txt"], ["a"], "could be a result for 01 or for 00"),
        (["a/00.txt", "truth/00.tum"], ["a"], "could be the ground truth of 00"),
        (["a/walk.txt"], ["a"], "The sequences are 00, 01. The files are a/walk.txt"),
        (["a/00.txt"], ["a/00.txt"], "is a file"),
        (["a/00.txt"], ["b"], "b: is not a folder"),
        (["a/00.txt"], ["truth"], "is both the ground truth and a method"),
        (["a/00.txt"], ["x=a", "x=a"], "two methods are named 'x'"),
        (["a/00.txt"], ["a", "--body", "b"], "there is no method 'b'"),
        (["a/00.txt"], ["a", "--sequences", "07"], "Choose from: 00, 01"),
        (["a/00.txt"], ["a", "--metric", "drift"], "no run has a drift"),
        (["a/00.txt", "out/table.tex"], ["a", "--out", "out"], "table.tex: exists already"),
    ],
)
def test_the_cause_is_named(jvo, table, files, arguments, message):
    save(*files)
    status, out, err = jvo("table", "--truth", "truth", *arguments)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_published_results_have_evos_scores(table, real_data):
    files = real_data / "trajectories"
    methods = table(f"ORB={files}/*00_ORB*", f"RGBD={files}/*rgbdslam*", truth=files)
    assert values(methods["ORB"])["KITTI_00"] == pytest.approx(1.303450, abs=1e-6)
    # Its motion capture runs for 3.5 s longer than the camera.
    cell = methods["RGBD"]["sequences"]["freiburg1_xyz"]
    assert (cell["status"], cell["value"]) == ("whole", pytest.approx(0.013470, abs=1e-6))


def test_a_recording_is_covered_by_the_span_of_its_frames(table, real_data):
    folder = real_data / "tum/rgbd_dataset_freiburg1_rpy"
    rows = np.loadtxt(folder / "groundtruth.txt")
    frames = np.loadtxt(folder / "rgb.txt", usecols=0)
    write("ours/fr1_rpy.txt")
    np.savetxt("ours/fr1_rpy.txt", rows[(frames[0] <= rows[:, 0]) & (rows[:, 0] <= frames[74])], "%.6f")
    shutil.copy(real_data / "kitti/poses/06.txt", "ours")
    half = table("ours", truth=folder.parent)["ours"]["mean"]
    assert (half["status"], half["coverage"]) == ("partial", pytest.approx(0.5, abs=0.02))
    assert values(table("ours", truth=real_data / "kitti")["ours"]) == pytest.approx({"06": 0}, abs=1e-9)
