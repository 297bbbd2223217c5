import jax
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from jvo.geometry import host, rigid

steps = st.lists(st.floats(-2, 2, width=32), min_size=6, max_size=6).map(np.float32)


@given(steps)
def test_a_step_turns_about_its_axis_by_the_cayley_angle(step):
    length = np.linalg.norm(step[3:].astype(float))
    expected = Rotation.from_rotvec(step[3:] * (2 * np.arctan(length / 2) / length if length else 0))
    T = rigid.retract(step)
    np.testing.assert_allclose(T[:3, :3], expected.as_matrix(), atol=1e-6)
    np.testing.assert_allclose(rigid.local_coordinates(T), step, atol=1e-5)
    np.testing.assert_allclose(rigid.invert(T), np.linalg.inv(T), atol=1e-5)


@given(steps)
def test_the_adjoint_carries_a_small_step_between_frames(step):
    T_a_b, small = np.asarray(rigid.retract(step)), np.float32([3, -1, 2, 1, 2, -2]) * 1e-3
    in_a = rigid.retract(rigid.adjoint(T_a_b) @ small)
    np.testing.assert_allclose(in_a @ T_a_b, T_a_b @ rigid.retract(small), atol=1e-4)


def test_gradients_are_exact_at_the_identity():
    jacobian = jax.jacrev(lambda step: rigid.local_coordinates(rigid.retract(step)))(np.zeros(6, np.float32))
    np.testing.assert_allclose(jacobian, np.eye(6), atol=1e-6)


def test_orthonormalising_removes_a_small_shear():
    T = np.array(rigid.retract(np.float32([1, 2, 3, 0.3, -0.2, 0.5])))
    T[0, 1] += 1e-3
    R = rigid.orthonormalise(T)[:3, :3]
    np.testing.assert_allclose(R @ R.T, np.eye(3), atol=2e-6)


@pytest.mark.parametrize("times", [0, 0.5, 1, 8])
@pytest.mark.parametrize("angle", [0, 1e-4, 0.05, 1])
def test_extrapolation_is_the_matrix_power(angle, times):
    twist = np.zeros((4, 4))
    twist[:3, :3], twist[:3, 3] = np.cross(np.eye(3), angle * np.array([0.6, 0, -0.8])), (0.3, -0.2, 1)
    found = jax.jit(rigid.extrapolate)(np.float32(scipy.linalg.expm(twist)), np.float32(times))
    np.testing.assert_allclose(found, scipy.linalg.expm(times * twist), atol=2e-5)


def test_the_hosts_adjoint_moves_a_twist_between_frames():
    def matrix(twist):
        return np.block([[np.cross(np.eye(3), twist[3:]), twist[:3, None]], [np.zeros((1, 4))]])

    other, twist = np.random.default_rng(0).normal(size=(2, 6))
    T = scipy.linalg.expm(matrix(other))
    np.testing.assert_allclose(
        matrix(host.adjoint(T) @ twist), T @ matrix(twist) @ np.linalg.inv(T), atol=1e-12
    )
