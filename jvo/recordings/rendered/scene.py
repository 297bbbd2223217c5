"""A camera on a path through a room, with real sensors' faults: blur, flicker, noise and passers-by."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert, make_pose
from jvo.recordings.rendered.raycast import render
from jvo.recordings.rendered.room import Room, make_room

CAMERA = Camera.from_fov(70, width=320, height=240)
BASELINE = 0.12
Path = Callable[[float], np.ndarray]  # From a time in frames to T_world_camera.


def pose(
    x: float = 0, y: float = 0, z: float = 0, pitch: float = 0, yaw: float = 0, roll: float = 0
) -> np.ndarray:
    """From metres and degrees."""
    return make_pose(
        Rotation.from_euler("YXZ", (yaw, pitch, roll), degrees=True).as_matrix(), np.array([x, y, z])
    )


def handheld(speed: float = 1.0, turning: float = 1.0) -> Path:
    """Sways along and about every axis: about 3 cm and 1.3 degrees a frame."""
    rates, sizes = np.array([0.045, 0.07, 0.03, 0.08, 0.035, 0.06]), np.array([0.6, 0.2, 0.6, 8, 40, 6])
    return lambda time: pose(*sizes * np.repeat([1, turning], 3) * np.sin(rates * speed * time))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scene:
    path: Path = dataclasses.field(default_factory=handheld)
    frames: int = 80
    room_size: tuple[float, float, float] | None = None
    furniture: int = 10
    contrast: float = 1.0
    noise: float = 2.0  # Grey levels.
    blur: float = 0.0  # The exposure, in frames.
    readout: float = 0.0  # Of a rolling shutter, in frames.
    flicker: float = 0.0  # The gain jumps within this share of 1.
    intruder: bool = False  # A box that crosses the view.
    intruder_start: float = 1.6  # Its x.
    intruder_speed: float = 0.04  # In metres a frame, to the left.
    black: range = range(0)

    def truth(self) -> np.ndarray:
        return np.array([self.path(time) for time in range(self.frames)])

    def record(
        self, mode: str, seed: int, camera: Camera = CAMERA, baseline: float = BASELINE
    ) -> Iterator[dict[str, np.ndarray]]:
        """The arguments of `Tracker.track` for each frame."""
        rng, rays = np.random.default_rng(seed), camera.rays().astype(np.float32)
        room = make_room(seed, size=self.room_size, furniture=self.furniture, contrast=self.contrast)
        for time in range(self.frames):
            place = self.intruder_start - self.intruder_speed * time
            now = _with_intruder(room, place) if self.intruder else room
            gain = (time not in self.black) * (1 + self.flicker * rng.uniform(-1, 1))
            image, depth = self._expose(now, time, rays, 0.0, gain, rng)
            frame = {"image": image}
            if mode == "stereo":
                frame["right"] = self._expose(now, time, rays, baseline, gain, rng)[0]
            if mode == "rgbd":  # Like a Kinect: noise and steps in the inverse depth, and a range of 8 m.
                inverse = 0.003 * np.rint(
                    1 / np.maximum(depth, 0.1) / 0.003 + 0.5 * rng.standard_normal(depth.shape)
                )
                frame["depth"] = np.where((inverse > 1 / 8) & (depth > 0), 1 / np.maximum(inverse, 1e-3), 0)
            yield frame

    def _expose(
        self, room: Room, time: int, rays: np.ndarray, shift: float, gain: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.readout:
            rows = np.array(
                [self.path(time + self.readout * part) for part in np.linspace(-0.5, 0.5, len(rays))]
            )
            rays = (rays @ (invert(self.path(time)) @ rows)[:, :3, :3].swapaxes(1, 2)).astype(np.float32)
        moments = np.linspace(-0.5, 0.5, 7) * self.blur if self.blur else [0]
        views = [render(room, self.path(time + moment) @ pose(x=shift), rays) for moment in moments]
        grey = 255 * gain * np.mean([np.asarray(colour)[..., 1] for colour, _ in views], axis=0)
        grey += self.noise * rng.standard_normal(grey.shape, np.float32)
        return np.rint(grey.clip(0, 255)).astype(np.uint8), np.asarray(views[len(views) // 2][1])


def _with_intruder(room: Room, x: float) -> Room:
    """A person-sized box walks by at 1.5 m, and covers up to a third of the view."""
    centres, half_sizes = room.centres.copy(), room.half_sizes.copy()
    centres[1], half_sizes[1] = (x, 0.3, 1.7), (0.25, 0.9, 0.2)
    return room._replace(centres=centres, half_sizes=half_sizes)
