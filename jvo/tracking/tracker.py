"""The live tracker: a frame in, a pose out. It wraps the pure core, and keeps the world pose in float64."""

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import make_pose, nearest_rotation
from jvo.tracking import core, inputs, learned
from jvo.tracking.compiled import compile_core, compile_plainly
from jvo.tracking.estimate import Estimate, Status
from jvo.tracking.history import Anchor, History
from jvo.tracking.locate import Reweigh
from jvo.tracking.scale import Guesses, Scale, ScaledPath
from jvo.tracking.sensors import Input, Mode

Positions = Float[np.ndarray, "points 3"]

_DEPTH_TOLERANCE = 0.1  # The map takes landmarks whose depth is known to this share.


class _Map(NamedTuple):
    frames: Int[np.ndarray, " keyframes"]
    seen: Bool[np.ndarray, "keyframes landmarks"]
    points_world: Float[np.ndarray, "landmarks 3"]
    reliable: Bool[np.ndarray, " landmarks"]


class Tracker:
    """Follows one camera. Making it compiles the core, or loads it from the cache.

    Args:
        camera: The pinhole camera of the frames, which are undistorted and, for stereo, rectified.
        mode: "mono", "stereo" or "rgbd". Monocular poses have an arbitrary scale.
        baseline: Metres from the left camera to the right one.
        mask: False where the image shows something fixed to the camera.
        adopt_scale: Gives a monocular camera's results the unit of the guesses that `track` gets.
        on_settled: Gets every frame once more, in order, when its pose is final.
        on_landmarks: Gets the map's points in the world, in batches, when they are final.
        reweigh: A JAX function that corrects matches and their covariances; see `step`.
        weights: Of jvo's own network for that, from `jvo.tasks.matches.load_weights`.
    """

    def __init__(
        self,
        camera: Camera,
        mode: Mode = "mono",
        *,
        baseline: float | None = None,
        mask: Bool[np.ndarray, "height width"] | None = None,
        adopt_scale: bool = False,
        on_settled: Callable[[Estimate], None] | None = None,
        on_landmarks: Callable[[Positions], None] | None = None,
        reweigh: Reweigh | None = None,
        weights: learned.Weights | None = None,
    ) -> None:
        if weights is not None and reweigh is not None:
            raise UserError("`weights` and `reweigh` do the same job. Give one of them.")
        self._weights = () if weights is None else (jax.device_put(learned.check_weights(weights)),)
        self._given, self._working, self._mode = camera, inputs.working_camera(camera), mode
        if mask is not None:
            inputs.check_size("mask", np.asarray(mask), camera)
        rig = inputs.make_rig(self._working, mode, baseline=baseline, mask=mask)
        self._state: core.State = compile_core(core.init, rig)(rig)
        self._on_settled, self._on_landmarks = on_settled, on_landmarks
        self._history, self._T_world_window = History(self._hand_on), np.eye(4)
        self._frames, self._map_number, self._has_tracked = 0, 0, False
        self._guesses, self._adopts_scale = Guesses(), adopt_scale and mode == "mono"
        self._live_path, self._settled_path = ScaledPath(), ScaledPath()
        self._unsettled: collections.deque[tuple[np.ndarray | None, Scale]] = collections.deque()
        self._map: _Map | None = None
        self._tracks: core.Tracks | None = None

        image, depth, guess = (
            np.zeros(rig.size, np.uint8),
            np.zeros(rig.size, np.float32),
            np.eye(4, dtype=np.float32),
        )
        frame = Input(image, depth if mode == "rgbd" else None, image if mode == "stereo" else None, guess)  # type: ignore[arg-type]
        if reweigh is None:
            step = learned.weighted_step if self._weights else core.step
            self._step = compile_core(step, self._state, frame, *self._weights, donate=True)
        else:
            self._step = compile_plainly(
                functools.partial(core.step, reweigh=reweigh), self._state, frame, donate=True
            )
        if mode == "mono":
            output = self._step.out_info[1]
            example = output.reference, output.tracks, output.T_window_camera, self._state.previous.pulls
            self._revisit = compile_core(core.revisit, self._state, *example)

    def track(
        self,
        image: UInt8[np.ndarray, "height width *channels"],
        *,
        depth: Float[np.ndarray, "height width"] | None = None,
        right: UInt8[np.ndarray, "height width *channels"] | None = None,
        T_previous_camera: Float[np.ndarray, "4 4"] | None = None,
    ) -> Estimate:
        """The pose of the next frame, as far as it is known now.

        Images are grey or RGB, and `depth` is in metres with 0 for no reading. `T_previous_camera` is a guess
        of the motion, from wheels or a network: the search starts there, and it carries the pose while lost.
        It is in metres or, for a single camera, in any one unit.
        """
        guess = guess_map = inputs.checked_guess(T_previous_camera)
        if guess is not None and self._mode == "mono":
            guess_map = self._guesses.in_map_units(guess)
        frame = inputs.make_input(self._given, self._working, self._mode, image, depth, right, guess_map)
        self._state, output = self._step(self._state, frame, *self._weights)
        output = jax.tree.map(np.asarray, output)
        status, self._tracks = Status(int(output.status)), output.tracks
        if output.swapped and not self._has_tracked:
            raise UserError(
                "the left and right images seem to be swapped: "
                "things lie further right in the right one. Exchange them."
            )
        self._has_tracked |= bool(output.tracks.inliers.any())
        self._map_number += int(output.has_restarted)
        old_map, old_scale = self._map, self._guesses.scale
        if output.is_keyframe:
            self._move_window(output.T_before_window)
        estimate = Estimate(
            frame=self._frames,
            status=status,
            T_world_camera=self._T_world_window @ output.T_window_camera,
            covariance=output.covariance.astype(np.float64),
            inliers=int(output.tracks.inliers.sum()),
            is_keyframe=bool(output.is_keyframe),
            map_number=self._map_number,
        )
        self._guesses.observe(estimate, guess)
        self._unsettled.append((guess, self._guesses.scale))
        self._frames += 1
        measured = Anchor(int(output.reference), output.T_reference_camera.astype(np.float64))
        tracks = jax.tree.map(np.array, output.tracks) if status == Status.STARTING else None
        self._history.add(estimate, measured, tracks, guess_map)
        if output.has_started:
            self._place_starting_frames(measured.keyframe)
        self._history.settle()
        if output.is_keyframe:
            self._retire_landmarks(old_map, self._map, old_scale)
        return (
            self._live_path.extend(estimate, guess, self._guesses.scale) if self._adopts_scale else estimate
        )

    def finish(self) -> None:
        """Hands the remaining frames and landmarks to `on_settled` and `on_landmarks`."""
        self._history.settle(everything=True)
        self._retire_landmarks(self._map, None, self._guesses.scale)
        self._map = None

    def matches(self) -> Float[np.ndarray, "inliers 2 2"]:
        """The last frame's inliers: each one's pixel (x, y) in the reference keyframe, and in the frame."""
        if self._tracks is None:
            return np.zeros((0, 2, 2))
        pixels = np.stack([self._tracks.reference_pixels, self._tracks.pixels]).transpose(2, 0, 1)
        scale = self._given.intrinsics[:2] / self._working.intrinsics[:2]
        return (pixels[np.asarray(self._tracks.inliers)] + 0.5) * scale - 0.5

    def landmarks(self) -> Positions:
        """The well-known points of the current window, in the world."""
        points = np.zeros((0, 3)) if self._map is None else self._map.points_world[self._map.reliable]
        return self._live_path.place(points, self._guesses.scale) if self._adopts_scale else points

    def guess_agreement(self) -> float | None:
        """How well the guesses' translations have pointed the measured way: a mean cosine, 1 at best."""
        return self._guesses.agreement

    def _hand_on(self, estimate: Estimate) -> None:
        guess, scale = self._unsettled.popleft()
        if self._adopts_scale:
            estimate = self._settled_path.extend(estimate, guess, scale)
        if self._on_settled is not None:
            self._on_settled(estimate)

    def _move_window(self, T_before_window: Float[np.ndarray, "4 4"]) -> None:
        moved = self._T_world_window @ T_before_window
        self._T_world_window = make_pose(nearest_rotation(moved[:3, :3]), moved[:3, 3])
        window = self._state.window
        # Copies, because the next step writes over the state.
        frames, seen, variance = np.array(window.frames), np.array(window.seen), np.array(window.variance)
        poses = self._T_world_window @ np.array(window.T_window_keyframe)
        self._history.move_keyframes({int(n): pose for n, pose in zip(frames, poses, strict=True) if n >= 0})
        points = self._T_world_window @ np.array(window.points)
        reliable = (seen.sum(0) > 1) & (variance < (_DEPTH_TOLERANCE * points[3]) ** 2)
        self._map = _Map(frames, seen, (points[:3] / np.where(reliable, points[3], 1)).T, reliable)

    def _retire_landmarks(self, old: _Map | None, new: _Map | None, scale: Scale) -> None:
        if old is None or self._on_landmarks is None:
            return
        retired = old.reliable.copy()
        if new is not None:
            # A slot still holds the same landmark if some keyframe saw it both before and now.
            stays = (old.seen & new.seen & (old.frames == new.frames)[:, None]).any(0)
            retired &= ~stays | (new.seen.sum(0) < 2)  # One view cannot improve it, and would lose it.
        points = old.points_world[retired]
        self._on_landmarks(self._settled_path.place(points, scale) if self._adopts_scale else points)

    def _place_starting_frames(self, reference: int) -> None:
        *frames, _ = self._history.since(reference)
        pose, pulls = np.eye(4, dtype=np.float32), np.zeros(self._state.previous.pulls.shape, np.float32)
        for frame in frames:
            if frame.estimate.status != Status.STARTING:
                continue
            frame.estimate = frame.estimate._replace(status=Status.TRACKING)
            if not frame.estimate.is_keyframe:
                number = np.asarray(reference, self._state.frames.dtype)
                pose, pulls, covariance = self._revisit(self._state, number, frame.tracks, pose, pulls)
                frame.first = frame.second = Anchor(reference, np.asarray(pose, np.float64))
                frame.estimate = frame.estimate._replace(covariance=np.asarray(covariance, np.float64))
