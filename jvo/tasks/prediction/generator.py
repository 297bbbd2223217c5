"""Writes walks through a maze as a data set in the HDF5 layout."""

import os
from pathlib import Path

import h5py
import numpy as np

from jvo.config.schema import build, to_plain
from jvo.support.files import make_output_folder, write_atomically
from jvo.tasks.prediction.config import DEFAULT_LENGTH, MazeConfig, PredictionConfig
from jvo.tasks.prediction.data import crop, to_bytes
from jvo.tasks.prediction.maze import Maze
from jvo.tasks.prediction.sources import maze_source
from jvo.tasks.prediction.spec import FORMAT_VERSION, JSON_NAME, PYTHON_NAME

_SEQUENCES_IN_A_FILE = 100


def write_maze(
    folder: str | os.PathLike[str],
    config: MazeConfig | None = None,
    *,
    length: int = DEFAULT_LENGTH,
    image_size: int | None = None,
) -> int:
    """Fills `folder` with the sequences that `task.maze` would give, and returns their number.

    With no `image_size`, only states and actions are stored, and frames are drawn as they are loaded.
    """
    root, maze = Path(folder), config or MazeConfig()
    task = build(PredictionConfig, {"maze": to_plain(maze), "length": length, "image_size": image_size or 32})
    source, world = maze_source(task), Maze(maze.rooms, maze.view)
    make_output_folder(root, [PYTHON_NAME, JSON_NAME, "hdf5"])
    for split, size in source.sizes.items():
        make_output_folder(part := root / "hdf5" / split)
        for first in range(0, size, _SEQUENCES_IN_A_FILE):
            with h5py.File(part / f"traj_{first:08d}.h5", "x") as file:
                file["traj_per_file"] = count = min(_SEQUENCES_IN_A_FILE, size - first)
                for index in range(count):
                    arrays = source.read(split, first + index)
                    arrays["pad_mask"] = np.ones(len(arrays["states"]), np.float32)
                    if image_size:
                        arrays["images"] = to_bytes(world.render(arrays["states"], image_size))
                    padded, group = (
                        crop(arrays, 0, len(arrays["states"]) - 1, length),
                        file.create_group(f"traj{index}"),
                    )
                    for name in arrays:
                        group.create_dataset(
                            name, data=padded[name], compression="gzip" if name == "images" else None
                        )
    spec = {"format_version": FORMAT_VERSION, "max_seq_len": length, "n_actions": 2, "state_dim": 2}
    # Last, so that an interrupted folder is not taken for a data set.
    write_atomically(root / PYTHON_NAME, f"dataset_spec = {spec | {'maze': to_plain(maze)}!r}\n")
    return sum(source.sizes.values())
