"""Stamps, a mask for each frame, and starting again."""

import jax
import numpy as np
import pytest

from jvo.errors import UserError
from jvo.tracking import Status, Tracker
from jvo.tracking.sensors.clock import Clock
from tests.tracking.scenes import CAMERA, Scene, pose, poses_of, track


@pytest.mark.parametrize("unit", [1 / 30, 1.0, 500.0])
@pytest.mark.parametrize(
    ("steps", "periods"),
    [
        ([1, 1.1, 0.9, 8.1, 1], [1, 1, 1, 8, 1]),
        ([5, 1, 1, 2], [1, 1, 1, 2]),
        ([1, 0, -3, 1, 0.5, 1.5], [1, 1, 1, 1, 0.5, 1.5]),
    ],
    ids=["jitter and a gap", "a gap at once", "repeated, backwards and uneven"],
)
def test_the_clock_counts_frame_periods_in_any_unit(steps, periods, unit):
    clock, found = Clock.unknown(), []
    for step in steps:
        clock = jax.jit(Clock.advanced)(clock, np.float32(unit * step))
        found.append(clock.elapsed)
    np.testing.assert_allclose(found, periods, rtol=1e-5)


@pytest.mark.slow
def test_a_lost_camera_coasts_for_the_true_time():
    frames = list(
        Scene(path=lambda time: pose(x=0.02 * time), frames=5, black=range(4, 5)).record("stereo", 0)
    )
    tracker = Tracker(CAMERA, "stereo", baseline=0.12)
    for frame, stamp in zip(frames, [0, 0.1, 0.2, 0.3, 1.0], strict=True):
        last = tracker.track(**frame, stamp=1.7e9 + stamp)
    assert last.status == Status.LOST
    np.testing.assert_allclose(last.T_world_camera[:3, 3], [0.2, 0, 0], atol=0.015)
    with pytest.raises(UserError, match="stamp"):
        tracker.track(**frames[0], stamp=np.nan)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["stereo", "rgbd"])
def test_a_mask_holds_for_its_own_frame(mode):
    tracker, usable = Tracker(CAMERA, mode, baseline=0.12), np.ones((240, 320), bool)
    usable[:, :200] = False
    for time, frame in enumerate(Scene(frames=4).record(mode, 0)):
        tracker.track(**frame, mask=usable if time == 2 else None)
        assert time == 0 or (tracker.matches()[:, 1, 0].min() > 200) == (time == 2)


@pytest.mark.slow
def test_after_a_reset_the_tracker_is_as_new():
    frames, final = list(Scene(frames=12).record("mono", 0)), []
    tracker = Tracker(CAMERA, on_settled=final.append)
    for _ in range(2):
        for frame in frames:
            tracker.track(**frame)
        tracker.reset()
    assert [estimate.frame for estimate in final] == 2 * list(range(12))
    np.testing.assert_array_equal(poses_of(final[12:]), poses_of(track(frames, "mono")))
