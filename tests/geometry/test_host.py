import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

from jvo.geometry import host

vectors = st.tuples(*[st.floats(-4, 4)] * 3)
rotations = vectors.map(Rotation.from_rotvec) | st.sampled_from(list(Rotation.create_group("O")))


@given(rotations, st.floats(0.5, 2))
def test_quaternions_agree_with_scipy(rotation, length):
    R = rotation.as_matrix()
    assert_allclose(host.matrix_from_quaternion(length * rotation.as_quat()), R, atol=1e-14)
    quat_xyzw = host.quaternion_from_matrix(R)
    assert quat_xyzw[3] >= 0
    assert_allclose([abs(quat_xyzw @ rotation.as_quat()), quat_xyzw @ quat_xyzw], 1, atol=1e-14)


def test_quaternions_keep_batch_axes():
    R = Rotation.random(6, random_state=0).as_matrix().reshape(2, 3, 3, 3)
    assert_allclose(host.matrix_from_quaternion(host.quaternion_from_matrix(R)), R, atol=1e-14)


@given(rotations)
def test_the_angle_agrees_with_scipy(rotation):
    assert_allclose(host.rotation_angle(rotation.as_matrix()), rotation.magnitude(), atol=1e-14)


def test_a_tiny_angle_keeps_its_digits():
    assert_allclose(host.rotation_angle(Rotation.from_rotvec([0, 1e-11, 0]).as_matrix()), 1e-11, rtol=1e-9)


@given(rotations, vectors)
def test_the_inverse_is_the_matrix_inverse(rotation, t):
    T = host.make_pose(rotation.as_matrix(), np.array(t))
    assert_allclose(host.invert(T), np.linalg.inv(T), atol=1e-13)


@given(rotations)
def test_the_nearest_rotation_undoes_a_stretch_or_a_slight_mirror(rotation):
    R = rotation.as_matrix()
    assert_allclose(host.nearest_rotation(R @ np.diag([3, 2, 1])), R, atol=1e-14)
    assert_allclose(host.nearest_rotation(R @ np.diag([3, 2, -1])), R, atol=1e-14)


@given(rotations, st.tuples(*[st.floats(-1.7, 1.7)] * 3), st.floats(0, 1))
def test_blending_agrees_with_slerp(start, turn, share):
    ends = Rotation.concatenate([start, start * Rotation.from_rotvec(turn)])
    T = host.make_pose(ends.as_matrix(), np.array([[0.0, 0, 0], [2, 4, 6]]))
    (blend,) = host.blend_poses(T[:1], T[1:], np.array([share]))
    assert_allclose(blend[:3, :3], Slerp([0, 1], ends)(share).as_matrix(), atol=1e-12)
    assert_allclose(blend[:3, 3], share * np.array([2, 4, 6]))


def test_four_steps_and_right_turns_close_a_square():
    step = host.make_pose(Rotation.from_euler("y", 90, degrees=True).as_matrix(), np.array([0.0, 0, 1]))
    corners = host.accumulate(np.tile(step, (4, 1, 1)))[:, :3, 3]
    assert_allclose(corners, [[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 0, 0], [0, 0, 0]], atol=1e-14)
