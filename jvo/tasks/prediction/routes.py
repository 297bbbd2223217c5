"""Random walks from a start to a goal through a maze's doors."""

import numpy as np
from jaxtyping import Float

from jvo.errors import UserError
from jvo.tasks.prediction.maze import MAX_STEP, Maze

SPLITS = ("train", "val", "test")
MIN_LENGTH = 7
_WALL_MARGIN = 0.2  # Of starts and goals.
_DOOR_APPROACH = 0.15  # A walk heads straight at a door from this far.
_DOOR_JITTER = 0.04
_STEP_JITTER = 0.08  # As a share of a step.
_TRIES_FOR_A_ROUTE = 8

_Path = Float[np.ndarray, "points 2"]
_Room = tuple[int, int]


def check_length(length: int) -> None:
    if length < MIN_LENGTH:
        raise UserError(f"a walk through a maze needs a length of at least {MIN_LENGTH}, not {length}.")


def draw_ends(maze: Maze, rng: np.random.Generator) -> Float[np.ndarray, "2 2"]:
    """A start and a goal in two different rooms."""
    rooms = np.stack(np.divmod(rng.choice(maze.rooms**2, 2, replace=False), maze.rooms), -1)
    return rooms + rng.uniform(_WALL_MARGIN, 1 - _WALL_MARGIN, (2, 2))


def walk(maze: Maze, length: int, seed: int, split: str, index: int) -> dict[str, np.ndarray]:
    """The states and actions of a split's sequence, of over half of `length` frames and at most all."""
    rng = np.random.default_rng([seed, SPLITS.index(split), index])
    while True:  # Near rooms can always be joined, so this ends.
        corners = _corners(maze, draw_ends(maze, rng), rng)
        for _ in range(_TRIES_FOR_A_ROUTE):
            path = _pace(corners, int(rng.integers(length // 2 + 1, length + 1)), rng).astype(np.float32)
            actions = np.diff(path, axis=0)
            if np.hypot(*actions.T).max() <= MAX_STEP and not maze.blocked(path[:-1], path[1:]).any():
                return {"states": path, "actions": actions}


def _corners(maze: Maze, ends: _Path, rng: np.random.Generator) -> _Path:
    start, goal = ((int(x), int(y)) for x, y in ends)
    rooms = np.array(_route(maze, start, goal, rng))
    heading = np.diff(rooms, axis=0)
    doors = rooms[:-1] + 0.5 + heading / 2 + heading[:, ::-1] * rng.normal(0, _DOOR_JITTER, (len(heading), 1))
    passages = np.stack([doors - _DOOR_APPROACH * heading, doors + _DOOR_APPROACH * heading], 1)
    return np.concatenate([ends[:1], passages.reshape(-1, 2), ends[1:]])


def _route(maze: Maze, start: _Room, goal: _Room, rng: np.random.Generator) -> list[_Room]:
    """A random depth-first search, so no room is entered twice, and a detour is as likely as a short cut."""
    route, seen = [start], {start}
    while route[-1] != goal:
        x, y = route[-1]
        beside = ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1))
        if new := [room for room in beside if room not in seen and min(room) >= 0 and max(room) < maze.rooms]:
            route.append(new[rng.integers(len(new))])
            seen.add(route[-1])
        else:
            route.pop()
    return route


def _pace(corners: _Path, frames: int, rng: np.random.Generator) -> _Path:
    """Evenly spaced points along the corners, with jitter on the inner ones."""
    distances = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
    places = np.linspace(0, distances[-1], frames)
    path = np.stack([np.interp(places, distances, column) for column in corners.T], -1)
    path[1:-1] += rng.normal(0, _STEP_JITTER * places[1], (frames - 2, 2))
    return path
