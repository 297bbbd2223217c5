"""A square of rooms with a door in the middle of each inner wall: the data's world, and the one to act in.

Positions are (x, y) in the data's units: here in rooms, from the top left corner. The methods take NumPy or
JAX arrays alike.
"""

import dataclasses
from typing import Any, ClassVar, Literal

import numpy as np
from jaxtyping import Array, Bool, Float

MAX_STEP = 0.5  # In rooms.
_BLOB_SIGMA_PIXELS = 1.2
_WALL_BRIGHTNESS = 0.5
_AROUND_ROOMS = 2.0  # The width of the view around the agent.

Points = Float[Array, "*batch 2"]
Images = Float[Array, "*batch size size channels"]  # From 0 to 1.


@dataclasses.dataclass(frozen=True)
class Maze:
    rooms: int  # Along each side.
    view: Literal["whole", "around"] = "whole"
    door_width: ClassVar[float] = 0.4  # In rooms.
    room_size: ClassVar[float] = 1.0

    @property
    def corner(self) -> float:
        """Both coordinates of the top left one."""
        return 0.0

    @property
    def shut(self) -> Bool[np.ndarray, "2 walls rooms"]:
        """For the inner walls that each axis crosses, the rooms along them that have no door."""
        return np.zeros((2, self.rooms - 1, self.rooms), bool)

    def in_rooms(self, position: Any) -> Points:
        return (position - self.corner) / self.room_size

    def blocked(self, start: Any, end: Any) -> Bool[Array, "*batch"]:
        """Whether the straight move from `start` to `end` meets a wall."""
        xp, start, end = end.__array_namespace__(), self.in_rooms(start), self.in_rooms(end)
        lines, a, b = xp.arange(1, self.rooms), start[..., None], end[..., None]
        passes = (a < lines) != (b < lines)
        share = (lines - a) / xp.where(passes, b - a, 1)
        along = xp.flip(a, axis=-2) + share * xp.flip(b - a, axis=-2)
        shut = (self.shut & (xp.floor(along)[..., None] == xp.arange(self.rooms))).any(axis=-1)
        hits = passes & (shut | (xp.abs(along % 1 - 0.5) > self.door_width / 2))
        return hits.any(axis=(-1, -2)) | ((end < 0) | (end > self.rooms)).any(axis=-1)

    def step(self, position: Any, action: Any) -> Points:
        """An action is a change of position, cut to `MAX_STEP`. One that meets a wall does nothing."""
        xp = action.__array_namespace__()
        size = xp.linalg.vector_norm(action, axis=-1, keepdims=True)
        target = position + action * MAX_STEP / xp.maximum(size / self.room_size, MAX_STEP)
        return xp.where(self.blocked(position, target)[..., None], position, target)

    def render(self, position: Any, size: int, *, agent: bool = True, goal: Any = None) -> Images:
        """The whole maze in grey or, in colour, the floor around the agent, which is a white blob.

        This maze does not show the `goal`.
        """
        xp = position.__array_namespace__()
        pitch = (self.rooms if self.view == "whole" else _AROUND_ROOMS) / size
        line = (xp.arange(size, dtype=position.dtype) + 0.5) * pitch
        x = y = line
        if self.view == "around":
            x, y = (position[..., axis, None] + line - _AROUND_ROOMS / 2 for axis in (0, 1))
        x, y = x[..., None, :, None], y[..., :, None, None]
        scene = self._scene(x, y, pitch)
        bell_x, bell_y = (
            xp.exp(-(((p - position[..., axis, None, None, None]) / (_BLOB_SIGMA_PIXELS * pitch)) ** 2) / 2)
            for axis, p in enumerate((x, y))
        )
        return scene + (1 - scene) * (agent * bell_x * bell_y)

    def locate(self, images: Any) -> Points:
        """Where the brightest blob is in views of the whole maze. Fainter ones elsewhere do not count."""
        xp, size = images.__array_namespace__(), images.shape[-2]
        scene = self.render(xp.zeros(2, dtype=images.dtype), size, agent=False)
        weights = xp.maximum((images - scene) / (1 - scene), 1e-3).reshape(*images.shape[:-3], -1) ** 2
        index = xp.arange(size * size)
        pixels = xp.stack([index % size, index // size], axis=-1).astype(images.dtype)
        peak = pixels[weights.argmax(axis=-1)]
        near_x, near_y = (xp.abs(pixels[:, axis] - peak[..., axis, None]) <= 2 for axis in (0, 1))
        weights = weights * near_x * near_y
        return (weights @ pixels / weights.sum(axis=-1, keepdims=True) + 0.5) * self.rooms / size

    def _scene(self, x: Any, y: Any, pitch: float) -> Images:
        xp = x.__array_namespace__()

        def wall(across: Any, along: Any) -> Any:
            nearest = xp.round(across)
            inner = (nearest > 0) & (nearest < self.rooms)
            solid = xp.clip((xp.abs(along % 1 - 0.5) - self.door_width / 2) / pitch + 0.5, 0, 1)
            return inner * xp.clip(1.5 - xp.abs(across - nearest) / pitch, 0, 1) * solid

        walls = _WALL_BRIGHTNESS * xp.maximum(wall(x, y), wall(y, x))
        if self.view == "whole":
            return walls
        # Each room has a colour of its own, or a view would not tell where it is.
        column, row = xp.broadcast_arrays(xp.floor(x), xp.floor(y))
        floor = xp.concat([(column + 1) / self.rooms, (row + 1) / self.rooms, (column + row) % 2], axis=-1)
        inside = (xp.minimum(x, y) >= 0) & (xp.maximum(x, y) < self.rooms)
        return xp.where(inside, 0.8 * floor * (1 - walls / _WALL_BRIGHTNESS), 0)
