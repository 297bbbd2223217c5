"""Writes rendered shortest-path episodes as a data set in either of the PointGoal layouts."""

import gzip
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from jvo.errors import UserError, suggest
from jvo.geometry.camera import Camera
from jvo.geometry.host import invert, make_pose
from jvo.recordings.media.photos import write_image
from jvo.recordings.rendered.robot import Robot
from jvo.recordings.rendered.room import FLOOR_Y, make_room
from jvo.support.files import make_output_folder, read_text, write_atomically
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.sources.index import ACTION_NAMES, SIDES
from jvo.tasks.pairs.sources.online import follow_shortest_path
from jvo.tasks.pairs.sources.rooms import room_seed, shoot
from jvo.tasks.pairs.sources.split import Shot
from jvo.training.console import say


class _Layout(NamedTuple):
    size: tuple[int, int]
    listing: str
    colour: str
    depth: str


LAYOUTS = {
    "resized": _Layout(
        (320, 180), "json/{scene}.json.gz", "rgb/{scene}/{stem}.png", "depth/{scene}/{stem}_depth.png"
    ),
    "full": _Layout((640, 360), "{scene}.json", "{scene}/rgb/{stem}.jpg", "{scene}/depth/{stem}_depth.npy"),
}
_T_UPRIGHT_WORLD = make_pose(np.diag([1.0, -1.0, -1.0]), np.array([0, FLOOR_Y, 0]))  # Stored poses have y up.


def write_pairs(
    folder: str | os.PathLike[str],
    *,
    layout: Literal["resized", "full"] = "resized",
    train_rooms: int = 20,
    val_rooms: int = 4,
    episodes: int = 10,
    share: float = 0.2,
    window: int = 1,
    seed: int = 0,
) -> int:
    """Fills `folder`/train and `folder`/val, and returns the number of pairs written.

    Each room has `episodes` episodes, of whose steps a `share` start a pair of 1 to `window` actions. A room
    that has an index already is passed over, so the same call completes an interrupted one.
    """
    if layout not in LAYOUTS:
        raise UserError(f"there is no layout '{layout}'. {suggest(layout, LAYOUTS)}")
    if min(train_rooms, val_rooms, seed) < 0 or min(episodes, window) < 1 or not 0 < share <= 1:
        raise UserError(
            "give at least 1 episode, a window of at least 1, a share in (0, 1] and no negative number."
        )
    _claim(
        root := Path(folder),
        {"layout": layout, "episodes": episodes, "share": share, "window": window, "seed": seed},
    )
    written = 0
    for split, rooms in {"train": train_rooms, "val": val_rooms}.items():
        for number in range(rooms):
            part, scene = root.absolute() / split, f"room{seed}-{number:04d}"
            if (index := part / LAYOUTS[layout].listing.format(scene=scene)).exists():
                continue
            make_output_folder(index.parent)
            own_seed = room_seed(seed, split, number)
            records = list(_write_room(part, scene, LAYOUTS[layout], own_seed, episodes, share, window))
            text = json.dumps({"dataset": records}).encode()
            write_atomically(index, gzip.compress(text, mtime=0) if index.suffix == ".gz" else text)
            say(f"{split}: room {number + 1} of {rooms} has {len(records)} pairs")
            written += len(records)
    return written


def _claim(root: Path, options: dict[str, Any]) -> None:
    """Rendered rooms must not slip into a real data set, or into one that was made in another way."""
    path, text = root / "generated.json", json.dumps({"format_version": 1, **options}) + "\n"
    if path.exists() and (stored := read_text(path, limit_bytes=2**12)) != text:
        raise UserError(
            f"{root}: was generated with {stored.strip()}. Give the same options, or another folder."
        )
    if not path.exists():
        make_output_folder(root, ["train", "val"])
        write_atomically(path, text)


def _write_room(
    folder: Path, scene: str, layout: _Layout, seed: list[int], episodes: int, share: float, window: int
) -> Iterator[dict[str, Any]]:
    room, robot, rng = make_room(seed), Robot(), np.random.default_rng([*seed, 3])
    camera = Camera.from_fov(robot.fov_deg, width=layout.size[0], height=layout.size[1])
    for episode in range(episodes):
        poses, actions, collisions = follow_shortest_path(room, robot, rng)
        for step in sorted(rng.choice(len(actions), math.ceil(share * len(actions)), replace=False).tolist()):
            names = [ACTION_NAMES[action] for action in actions[step : step + rng.integers(window) + 1]]
            record = {"scene": scene, "episode_id": episode, "step_idx": step, "n_steps": len(actions)}
            record |= {"action": names, "window_size": len(names), "collision": bool(collisions[step])}
            for side, frame in zip(SIDES, (step, step + len(names)), strict=True):
                stem = f"{episode:03d}_{step:03d}_{'_'.join(names)}_{side}"
                colour, depth = (
                    folder / name.format(scene=scene, stem=stem) for name in (layout.colour, layout.depth)
                )
                _write_shot(
                    shoot(room, poses[frame], [*seed, 4, episode, frame], camera, True), colour, depth
                )
                T = _T_UPRIGHT_WORLD @ poses[frame] @ invert(robot.T_base_camera)
                rotation = Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True)
                record[f"{side}_agent_state"] = {"position": T[:3, 3].tolist(), "rotation": rotation.tolist()}
                record |= {f"{side}_frame_path": str(colour), f"{side}_depth_map_path": str(depth)}
            yield record


def _write_shot(shot: Shot, colour_path: Path, depth_path: Path) -> None:
    assert shot.depth is not None
    near, far = PairsConfig().depth_range
    normalised = np.clip((shot.depth - near) / (far - near), 0, 1)
    write_image(colour_path, shot.colour)
    if depth_path.suffix == ".npy":
        make_output_folder(depth_path.parent)
        np.save(depth_path, normalised[..., None])
    else:
        write_image(depth_path, np.rint(65535 * normalised).astype(np.uint16))
