import numpy as np
import pytest

from jvo.geometry.host import make_pose
from jvo.report.growing_path import MAX_POSES, GrowingPath
from jvo.trajectory import Trajectory


@pytest.mark.parametrize(("frames", "stride"), [(30, 1), (20_000, 16), (20_001, 16)])
def test_a_long_path_is_thinned_evenly_and_keeps_both_ends(frames, stride):
    path, along = GrowingPath(), np.arange(frames)
    for start in range(0, frames, 15):
        path.extend(Trajectory(make_pose(np.eye(3), along[start : start + 15, None] * [0, 0, 1])))
        assert len(path.outline()) <= MAX_POSES
    assert path.outline().positions[:, 2].tolist() == sorted({*range(0, frames, stride), frames - 1})
