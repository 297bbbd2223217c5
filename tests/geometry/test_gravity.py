import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jvo.geometry.gravity import T_Z_UP_Y_DOWN, level


@given(st.tuples(*[st.floats(-10, 10)] * 3).map(np.array).filter(lambda g: np.linalg.norm(g) > 0.1))
def test_levelling_is_a_rotation_that_turns_gravity_onto_y(gravity):
    R = level(gravity)[:3, :3]
    np.testing.assert_allclose(R @ gravity, [0, np.linalg.norm(gravity), 0], atol=1e-9)
    np.testing.assert_allclose(R @ R.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(R) > 0


def test_a_frame_that_is_upright_already_stays_as_it_is():
    np.testing.assert_allclose(level(np.array([0, 9.8, 0])), np.eye(4))
    np.testing.assert_allclose(T_Z_UP_Y_DOWN @ level(np.array([0, 0, -9.8])), np.eye(4))
