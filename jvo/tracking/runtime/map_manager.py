"""From the core's outputs to poses and a map in the world, in float64."""

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jvo.errors import UserError
from jvo.geometry.camera import Camera
from jvo.geometry.host import make_pose, nearest_rotation
from jvo.tracking.backend.window import Window
from jvo.tracking.core import revisit
from jvo.tracking.records import Cause, Estimate, Keyframe, Status
from jvo.tracking.runtime.compiled import compile_core
from jvo.tracking.runtime.history import Anchor, History
from jvo.tracking.runtime.keyframes import KeyframeRecorder
from jvo.tracking.runtime.scale import Guesses, ImuScale, Scale, ScaledPath
from jvo.tracking.state import ImuOutput, Output, State

Positions = Float[np.ndarray, "points 3"]

_DEPTH_TOLERANCE = 0.1  # The map takes landmarks whose depth is known to this share.
# Keyframes and frames that may wait for an IMU's scale. If it has given none, their map keeps its own unit.
_MOST_WAITING, _MOST_WAITING_FRAMES = 256, 20_000
_REMEMBERED = 20  # Keyframes for which gravity and the metre stay known once the IMU is no longer fused.


class _Landmarks(NamedTuple):
    ids: Int[np.ndarray, " landmarks"]  # -1 where fewer than two keyframes see the landmark.
    points_world: Float[np.ndarray, "landmarks 3"]
    reliable: Bool[np.ndarray, " landmarks"]


class MapManager:
    """Takes each step's output in turn. `state` and `output` serve only for their shapes; see `Tracker`."""

    def __init__(
        self,
        given: Camera,
        working: Camera,
        state: State,
        output: Output,
        *,
        adopt_scale: bool = False,
        on_settled: Callable[[Estimate], None] | None = None,
        on_keyframe: Callable[[Keyframe], None] | None = None,
        on_landmarks: Callable[[Positions], None] | None = None,
    ) -> None:
        is_mono, self._on_keyframe = state.rig.mode == "mono", on_keyframe
        if on_keyframe is not None:
            self._recorder = KeyframeRecorder(
                given, working, output.tracks.inliers.shape[-1], has_depth=state.rig.mode == "rgbd"
            )
        self._on_settled, self._on_landmarks = on_settled, on_landmarks
        self._history, self._T_world_window = History(self._hand_on), np.eye(4)
        self._frames, self._map_number, self._has_tracked = 0, 0, False
        self.guesses, self._is_mono, self._adopts_guesses = Guesses(), is_mono, adopt_scale and is_mono
        self._imu_scale = self._new_imu_scale(1.0) if is_mono and state.rig.imu is not None else None
        self._adopts_scale = self._adopts_guesses or self._imu_scale is not None
        self._gravity: dict[int, Float[np.ndarray, "3"]] = {}  # By the map's number.
        self._unfused_keyframes = 0
        self._waiting: collections.deque[Callable[[], None]] = collections.deque()
        self._waiting_keyframes = 0
        self._live_path, self._final_path = ScaledPath(), ScaledPath()
        self._unfinalised: collections.deque[tuple[np.ndarray | None, Scale | ImuScale]] = collections.deque()
        self._landmarks: _Landmarks | None = None
        self._intrinsics = np.float32(working.intrinsics)
        self._no_influences = np.zeros(state.previous.influences.shape, output.covariance.dtype)
        if is_mono:
            example = output.reference, output.tracks, output.T_window_camera, self._no_influences
            self._revisit = compile_core(revisit, self._intrinsics, state.window, *example)

    def add(
        self,
        output: Output,
        window: Window,
        image: np.ndarray,
        stamp: float | None,
        guess: Float[np.ndarray, "4 4"] | None = None,
        guess_map: Float[np.ndarray, "4 4"] | None = None,
    ) -> Estimate:
        """The frame's live estimate. `output` is on the host, and `window` is read only at a keyframe.

        The guess of the motion comes in the user's unit and in the map's.
        """
        status = Status(int(output.status))
        if output.swapped and not self._has_tracked:
            raise UserError(
                "the left and right images seem to be swapped: "
                "things lie further right in the right one. Exchange them."
            )
        self._has_tracked |= bool(output.tracks.inliers.any())
        self._map_number += int(output.has_restarted)
        old_landmarks, old_scale = self._landmarks, self._scale
        if output.is_keyframe:
            window = jax.tree.map(np.asarray, window)
            self._move_window(window, np.asarray(output.T_before_window))
            if self._on_keyframe is not None:
                self._recorder.add(self._frames, window, image)
        estimate = Estimate(
            frame=self._frames,
            status=status,
            T_world_camera=self._T_world_window @ output.T_window_camera,
            covariance=np.asarray(output.covariance, np.float64),
            inliers=int(output.tracks.inliers.sum()),
            is_keyframe=bool(output.is_keyframe),
            map_number=self._map_number,
            stamp=stamp,
            cause=Cause(int(output.cause)),
            reference=self._frames if output.is_keyframe else int(output.reference),
        )
        self.guesses.observe(estimate, guess)
        if output.imu is not None:
            estimate = self._with_imu(estimate, output.imu, has_restarted=bool(output.has_restarted))
            if output.imu.T_previous_predicted.any():
                guess_map = np.asarray(output.imu.T_previous_predicted, np.float64)
        estimate = estimate._replace(is_metric=self._is_metric(self._scale))
        self._unfinalised.append((guess, self._scale))
        self._frames += 1
        measured = Anchor(int(output.reference), np.asarray(output.T_reference_camera, np.float64))
        tracks = jax.tree.map(np.array, output.tracks) if status == Status.STARTING else None
        self._history.add(estimate, measured, tracks, guess_map)
        if output.has_initialised:
            self._place_starting_frames(window, measured.keyframe)
        self._release()
        self._history.finalise()
        if output.is_keyframe:
            self._retire_landmarks(old_landmarks, self._landmarks, old_scale)
        return self._live_path.extend(estimate, guess, self._scale) if self._adopts_scale else estimate

    def finish(self) -> None:
        """Hands on the frames and landmarks that are not final yet."""
        if self._imu_scale is not None:
            self._imu_scale.is_ready = True
        self._release()
        self._history.finalise(everything=True)
        self._retire_landmarks(self._landmarks, None, self._scale)
        self._landmarks = None

    def landmarks(self) -> Positions:
        """The well-known points of the current window, in the world."""
        points = (
            np.zeros((0, 3))
            if self._landmarks is None
            else self._landmarks.points_world[self._landmarks.reliable]
        )
        return self._live_path.place(points, self._scale) if self._adopts_scale else points

    @property
    def _scale(self) -> Scale | ImuScale:
        return self._imu_scale or self.guesses.scale

    def _new_imu_scale(self, default: float) -> ImuScale:
        return ImuScale(self.guesses.scale if self._adopts_guesses else None, default)

    def _is_metric(self, scale: Scale | ImuScale) -> bool:
        return not self._is_mono or (isinstance(scale, ImuScale) and scale.measured is not None)

    def _with_imu(self, estimate: Estimate, imu: ImuOutput, *, has_restarted: bool) -> Estimate:
        if has_restarted and self._imu_scale is not None:
            self._imu_scale.is_ready = True
            self._release()
            self._imu_scale = self._new_imu_scale(self._imu_scale.factor)
        self._unfused_keyframes = 0 if imu.is_fused else self._unfused_keyframes + estimate.is_keyframe
        if self._unfused_keyframes > _REMEMBERED:
            self._gravity.pop(self._map_number, None)
        if not imu.is_fused:
            return estimate
        if (scale := self._imu_scale) is not None:
            before, was_metric = scale.factor, scale.measured is not None
            scale.measure(float(imu.shared.scale), float(imu.quality.scale_deviation))
            if not was_metric and not self._map_number:
                self._live_path.rescale(scale.factor / before)
        self._gravity[self._map_number] = gravity = self._T_world_window[:3, :3] @ imu.shared.gravity
        return estimate._replace(velocity=self._T_world_window[:3, :3] @ imu.velocity, gravity=gravity)

    def _once_scaled(self, job: Callable[[], None], scale: Scale | ImuScale) -> None:
        if isinstance(scale, ImuScale) and not scale.is_ready:
            self._waiting.append(job)
        else:
            job()

    def _release(self) -> None:
        if (scale := self._imu_scale) is None:
            return
        scale.is_ready |= (
            self._waiting_keyframes >= _MOST_WAITING or len(self._waiting) >= _MOST_WAITING_FRAMES
        )
        while scale.is_ready and self._waiting:
            self._waiting_keyframes = 0
            self._waiting.popleft()()

    def _hand_on(self, estimate: Estimate) -> None:
        guess, scale = self._unfinalised.popleft()
        job = functools.partial(self._hand_on_scaled, estimate, guess, scale)
        if estimate.status == Status.STARTING and not self._waiting:  # It has not moved, in any unit.
            job()
        else:
            self._once_scaled(job, scale)
        self._waiting_keyframes += estimate.is_keyframe and bool(self._waiting)

    def _hand_on_scaled(self, estimate: Estimate, guess: np.ndarray | None, scale: Scale | ImuScale) -> None:
        gravity = self._gravity.get(estimate.map_number)
        estimate = estimate._replace(is_metric=self._is_metric(scale), gravity=gravity)
        if self._adopts_scale:
            estimate = self._final_path.extend(estimate, guess, scale)
        if self._on_keyframe is not None:
            factor = (self._adopts_scale and scale.factor) or 1.0
            if (keyframe := self._recorder.finalise(estimate, factor)) is not None:
                self._on_keyframe(keyframe)
        if self._on_settled is not None:
            self._on_settled(estimate)

    def _move_window(self, window: Window, T_before_window: Float[np.ndarray, "4 4"]) -> None:
        moved = self._T_world_window @ T_before_window
        self._T_world_window = make_pose(nearest_rotation(moved[:3, :3]), moved[:3, 3])
        poses = zip(window.frames.tolist(), self._T_world_window @ window.T_window_keyframe, strict=True)
        self._history.move_keyframes({frame: pose for frame, pose in poses if frame >= 0})
        points, shared = self._T_world_window @ window.points, window.seen.sum(0) > 1
        reliable = shared & (window.variance < (_DEPTH_TOLERANCE * points[3]) ** 2)
        positions = (points[:3] / np.where(reliable, points[3], 1)).T
        self._landmarks = _Landmarks(np.where(shared, window.landmark_ids, -1), positions, reliable)

    def _retire_landmarks(
        self, old: _Landmarks | None, new: _Landmarks | None, scale: Scale | ImuScale
    ) -> None:
        if old is None or (hand_on := self._on_landmarks) is None:
            return
        # One view cannot improve a landmark, and would lose it.
        retired = old.reliable if new is None else old.reliable & (new.ids != old.ids)
        points = old.points_world[retired]
        self._once_scaled(
            lambda: hand_on(self._final_path.place(points, scale) if self._adopts_scale else points), scale
        )

    def _place_starting_frames(self, window: Window, reference: int) -> None:
        *frames, _ = self._history.since(reference)
        pose, influences = np.eye(4, dtype=self._no_influences.dtype), self._no_influences
        for frame in frames:
            if frame.estimate.status != Status.STARTING:
                continue
            frame.estimate = frame.estimate._replace(status=Status.TRACKING)
            if not frame.estimate.is_keyframe:
                number = np.asarray(reference, window.frames.dtype)
                pose, influences, covariance = self._revisit(
                    self._intrinsics, window, number, frame.tracks, pose, influences
                )
                frame.first = frame.second = Anchor(reference, np.asarray(pose, np.float64))
                frame.estimate = frame.estimate._replace(covariance=np.asarray(covariance, np.float64))
