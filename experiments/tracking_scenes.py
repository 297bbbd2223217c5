"""Rendered recordings that are hard for a tracker, with real sensors' faults. The tests use them too."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import chi2

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert, make_pose
from jvo.recordings.rendered import Room, make_room, render
from jvo.tracking import Estimate, Status, Tracker
from jvo.trajectory import fit_alignment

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
    black: range = range(0)

    def truth(self) -> np.ndarray:
        return np.array([self.path(time) for time in range(self.frames)])

    def record(
        self, mode: str, seed: int, camera: Camera = CAMERA, baseline: float = BASELINE
    ) -> Iterator[dict]:
        """The arguments of `Tracker.track` for each frame."""
        rng, rays = np.random.default_rng(seed), camera.rays().astype(np.float32)
        room = make_room(seed, size=self.room_size, furniture=self.furniture, contrast=self.contrast)
        for time in range(self.frames):
            now = _with_intruder(room, time) if self.intruder else room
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


def _with_intruder(room: Room, time: int) -> Room:
    """A person-sized box walks by at 1.5 m, and covers up to a third of the view."""
    centres, half_sizes = room.centres.copy(), room.half_sizes.copy()
    centres[1], half_sizes[1] = (1.6 - 0.04 * time, 0.3, 1.7), (0.25, 0.9, 0.2)
    return room._replace(centres=centres, half_sizes=half_sizes)


SCENES = {
    "handheld": Scene(),
    "sideways": Scene(path=lambda time: pose(x=0.025 * time - 1)),
    "forwards": Scene(
        path=lambda time: pose(z=0.15 * time - 8, yaw=3 * np.sin(time / 9)), room_size=(5, 3, 24), furniture=0
    ),
    "fast": Scene(path=handheld(speed=6), frames=50),
    "blurred": Scene(path=handheld(speed=3), frames=50, blur=0.7),
    "rolling shutter": Scene(path=handheld(speed=2.5), readout=0.8),
    "little texture": Scene(contrast=0.08),
    "no texture": Scene(contrast=0.0),
    "far": Scene(
        path=lambda time: pose(x=0.01 * time, z=0.02 * time, yaw=0.3 * time), room_size=(60, 15, 60)
    ),
    "one wall": Scene(
        path=lambda time: pose(x=0.03 * time - 1, z=2 + 0.004 * time), room_size=(9, 9, 7), furniture=0
    ),
    "flicker": Scene(flicker=0.4),
    "moving object": Scene(path=handheld(speed=0.6, turning=0.3), intruder=True),
    "black frames": Scene(black=range(35, 45)),
}


def track(
    frames: Iterator[dict] | list[dict], mode: str, camera: Camera = CAMERA, **options: object
) -> list[Estimate]:
    """The final estimate of every frame."""
    settled: list[Estimate] = []
    tracker = Tracker(camera, mode, **{"baseline": BASELINE, **options}, on_settled=settled.append)
    for frame in frames:
        tracker.track(**frame)
    tracker.finish()
    return settled


def poses_of(estimates: list[Estimate]) -> np.ndarray:
    return np.array([estimate.T_world_camera for estimate in estimates])


def errors(truth: np.ndarray, estimates: list[Estimate], mode: str) -> tuple[float, float]:
    """The position RMSE in metres and the orientation RMSE in degrees, each after its own best alignment."""
    poses = poses_of(estimates)
    moved = np.ptp(poses[:, :3, 3], axis=0).any()
    aligned = fit_alignment(truth, poses, "sim3" if mode == "mono" and moved else "se3").apply(poses)
    offsets = Rotation.from_matrix(truth[:, :3, :3] @ poses[:, :3, :3].swapaxes(1, 2))
    angles = np.degrees((offsets.mean().inv() * offsets).magnitude())
    return float(np.sqrt(((aligned - truth)[:, :3, 3] ** 2).sum(1).mean())), float(
        np.sqrt((angles**2).mean())
    )


def squared_sigmas(truth: np.ndarray, estimates: list[Estimate], mode: str) -> np.ndarray:
    """Each tracked frame-to-frame error under its covariance. A monocular run's scale is fitted first."""
    poses = poses_of(estimates)
    tracked = np.array([estimate.status == Status.TRACKING for estimate in estimates])
    used = tracked[:-1] & tracked[1:]
    if not used.any():
        return np.zeros(0)
    true, found = ((invert(T[:-1]) @ T[1:])[used] for T in (truth, poses))
    if mode == "mono":
        true[:, :3, 3] *= (
            np.linalg.norm(found[:, :3, 3], axis=1).sum() / np.linalg.norm(true[:, :3, 3], axis=1).sum()
        )
    error = invert(found) @ true
    steps = np.hstack([error[:, :3, 3], Rotation.from_matrix(error[:, :3, :3]).as_rotvec()])
    covariances = np.array([estimate.covariance for estimate in estimates[1:]])[used]
    return (steps * np.linalg.solve(covariances, steps[..., None])[..., 0]).sum(1)


def share_inside(squared_sigmas: np.ndarray) -> float:
    """The share of errors inside the 95 % bound."""
    return float((squared_sigmas < chi2.ppf(0.95, 6)).mean()) if len(squared_sigmas) else float("nan")
