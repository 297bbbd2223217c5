"""Pairs from drives through rendered rooms."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jvo.geometry.camera import Camera
from jvo.recordings.rendered.robot import drive
from jvo.recordings.rendered.room import Room, make_room
from jvo.recordings.rendered.sensor import sense
from jvo.tasks.pairs.config import PairsConfig
from jvo.tasks.pairs.pair import OPTIONAL_INPUTS
from jvo.tasks.pairs.sources.split import Pairs, Scene, Shot, Split, join, pairs_along

# A room's seed starts with its family's number, so that no two families share a room.
FAMILIES = {"train": 0, "val": 1, "navigation": 2, "online": 3}


def room_seed(seed: int, family: str, number: int) -> list[int]:
    return [FAMILIES[family], seed, number]


def robot_camera(config: PairsConfig, fov_deg: float | None = None) -> Camera:
    width, height = config.frame_size
    return Camera.from_fov(fov_deg or config.robot.fov_deg, width=width, height=height)


def shoot(
    room: Room, T_world_camera: Float[np.ndarray, "4 4"], seed: Sequence[int], camera: Camera, noisy: bool
) -> Shot:
    noise_seed = np.random.SeedSequence(seed).generate_state(1)[0]
    return Shot(*map(np.array, sense(room, T_world_camera, noise_seed, camera, noisy)))


def open_rooms(config: PairsConfig, name: str) -> Split:
    """Nothing is rendered or compiled until a frame is asked for."""
    rooms = config.rooms
    fovs_deg = rooms.fovs_deg if name == "train" else ()

    def visit(number: int) -> tuple[Scene, Pairs]:
        camera = robot_camera(config, fovs_deg[number % len(fovs_deg)] if fovs_deg else None)
        room = make_room(seed := room_seed(rooms.seed, name, number))
        poses, actions, collisions = drive(room, [*seed, 1], rooms.steps, config.robot)

        def shot(index: int) -> Shot:
            return shoot(room, poses[index], [*seed, 2, index], camera, rooms.sensor_noise)

        scene = Scene(f"{name} room {number}", camera, frozenset(OPTIONAL_INPUTS), shot)
        return scene, pairs_along(number, poses, config.gaps, actions=actions, collisions=collisions)

    scenes, pairs = zip(*map(visit, range(rooms.train if name == "train" else rooms.val)), strict=True)
    return Split(scenes, join(pairs), has_paths=True)
