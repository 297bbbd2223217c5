"""A folder laid out as video-gcp's `nav_9rooms`: five numbers in a state, and views from inside the maze."""

import json
import shutil
from pathlib import Path

import cv2
import h5py
import jax
import numpy as np
import pytest
from PIL import Image

from jvo.errors import UserError
from jvo.tasks import load_run
from jvo.tasks.prediction import PredictionConfig
from jvo.tasks.prediction.data import SequenceData
from jvo.tasks.prediction.navigation import FLOORS, NavigationMaze

# From the middle room, through its left door, and a little down.
PATH = np.float32([[1, 0.5], [-2, 0.2], [-4.6, 0], [-6, 1]])


def floor_colour(number):
    return 30 + 8 * number, 220 - 8 * number, 90


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("data") / "nav_9rooms" / "textures").mkdir(parents=True)
    for number, name in enumerate(FLOORS):
        Image.new("RGB", (4, 4), floor_colour(number)).save(folder / f"{name}.png")
    (folder.parent / "dataset_spec.py").write_text(
        "dataset_spec = dict(max_seq_len=80, n_actions=2, state_dim=5)"
    )
    (first := folder.parent / "hdf5/train/0.h5").parent.mkdir(parents=True)
    with h5py.File(first, "w") as file:
        file["traj_per_file"], file["traj0/pad_mask"] = 1, np.arange(6) < 4
        file["traj0/states"] = np.pad(PATH, ((0, 2), (0, 3)), constant_values=7)
        file["traj0/actions"] = np.pad(np.diff(PATH, axis=0), ((0, 2), (0, 0)))
        file["traj0/images"] = np.full((6, 1, 6, 8, 3), 123, np.uint8)
    for number in range(1, 500):
        first.with_stem(str(number)).hardlink_to(first)
    return folder.parent


def test_a_sequence_has_two_columns_drawn_frames_and_the_papers_split(root):
    data = SequenceData(PredictionConfig(root=root))
    example = data.example("val", 0)
    assert data.sizes() == {"train": 497, "val": 3} and example["images"].shape == (100, 32, 32, 3)
    np.testing.assert_array_equal(example["states"][:4], PATH)
    middles = example["images"][:5, 15, 15].tolist()
    assert middles[0] == [0, 0, 255] and middles[3:] == [[0, 255, 0], [0, 0, 0]]  # The goal hides the agent.
    stored = SequenceData(PredictionConfig(root=root, navigation=None)).example("train", 0)
    assert (stored["images"][:4] == 123).all() and stored["states"].shape == (80, 5)


def test_a_frame_is_a_window_of_the_map_with_opencvs_dots_and_pillows_resizing(root):
    maze = NavigationMaze(3, root=root)
    # A room is 9 units and 256 / 3 pixels. This puts the agent at column 71 and row 137 of the map.
    agent, goal = np.float32([-6, 0.9]), np.float32([-4, -0.5])
    window = np.empty((80, 80, 3), np.uint8)
    window[:, :54], window[:, 54:] = floor_colour(1), floor_colour(4)
    window[73:, :54], window[73:, 54:] = floor_colour(2), floor_colour(5)
    # Walls: the one between the two rooms, with its door, and the one below, whose left door is in view.
    for a, b in [
        ((85, 87), (85, 117)),
        ((85, 142), (85, 202)),
        ((55, 172), (170, 172)),
        ((0, 172), (29, 172)),
    ]:
        cv2.line(window, *(np.subtract(end, (31, 97)).tolist() for end in (a, b)), (0, 0, 0), 3)
    for middle, colour in [((40, 40), (0, 0, 255)), ((90 - 31, 124 - 97), (0, 255, 0))]:
        cv2.line(window, middle, middle, colour, 10)
    np.testing.assert_array_equal(np.rint(255 * maze.render(agent, 80, goal=goal)), window)
    small = Image.fromarray(window).resize((32, 32), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(255 * jax.jit(lambda a: maze.render(a, 32, goal=goal))(agent), small, atol=1)


@pytest.mark.parametrize(
    ("rooms", "shut"),
    [
        (3, "11-12 10-11"),
        (5, "03-13 10-20 21-31 22-32 23-33 13-14 11-12 21-22 31-32 42-43"),
    ],
)
def test_only_the_papers_doors_let_the_agent_through(root, rooms, shut):
    """The original numbers its rooms by column, and then by row from the bottom."""
    maze, found = NavigationMaze(rooms, root=root), set()
    for a in np.ndindex(rooms, rooms):
        for b in {(min(a[0] + 1, rooms - 1), a[1]), (a[0], min(a[1] + 1, rooms - 1))} - {a}:
            start, end = 9 * (np.array([a, b]) - (rooms - 1) / 2) * [1, -1]
            found |= {"{}{}-{}{}".format(*a, *b)} if maze.blocked(start, end) else set()
            aside = (end - start)[::-1] / 9
            assert maze.blocked(start + 1.4 * aside, end + 1.4 * aside)  # A door is 2.7 wide.
    assert found == set(shut.split())
    np.testing.assert_allclose(maze.step(np.zeros(2), np.array([-9.0, 0])), [-4.5, 0])


def test_a_renamed_or_partial_folder_says_what_to_do(root, tmp_path):
    shutil.copytree(root / "textures", tmp_path / "mine/textures")
    with pytest.raises(UserError, match=r"Set task\.navigation to its number of rooms"):
        SequenceData(PredictionConfig(root=tmp_path / "mine")).sizes()
    with pytest.raises(UserError, match="has no textures/"):
        NavigationMaze(5, root=tmp_path / "nav_25rooms").render(np.zeros(2), 8)


def test_a_run_of_an_earlier_release_keeps_its_stored_images(root):
    stored = load_run(Path(__file__).parents[1] / "stored/format1/prediction", [f"task.root={root}"])
    assert stored.task.splits() == {"train": 500}


@pytest.mark.slow
def test_planning_is_scored_in_the_authors_maze(jvo, root, tmp_path):
    model = "{mlp_width: 16, mlp_layers: 0, lstm_layers: 0, encoding_size: 4, untied_layers: false}"
    keys = f"task={{root: {root}, length: 3, image_size: 8, samples: 1, model: {model}}}"
    planning = "task.planning={tasks: 40, episode_steps: 60, max_replans: 0, cost: last_distance}"
    train = "train={steps: 1, batch_size: 4}"
    status, _, error = jvo(
        "--config", "configs/prediction/maze.yaml", f"out={tmp_path}", keys, planning, train
    )
    assert status == 0, error
    results = json.loads((tmp_path / "results.json").read_text())
    straight = results["baselines"]["straight_line"]
    assert {"planning_success", "wall_crossings"} <= set(results["metrics"]) and straight[
        "wall_crossings"
    ] == 0
    assert 0 < straight["planning_success"] < 0.5 and 4 < straight["planning_path_length"] < 20
