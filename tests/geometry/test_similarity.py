"""Similarity transforms, against SciPy's rotations and the definition of the adjoint."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from jvo.geometry import similarity

STEPS = arrays(float, 7, elements=st.floats(-1.7, 1.7))


@given(STEPS)
def test_a_step_rotates_scales_and_translates_and_is_found_again(step):
    S, R = similarity.retract(step), Rotation.from_rotvec(step[3:6]).as_matrix()
    np.testing.assert_allclose(S[:3], np.c_[np.exp(step[6]) * R, step[:3]], atol=1e-12)
    np.testing.assert_allclose(similarity.rigid(S)[:3], np.c_[R, step[:3]], atol=1e-12)
    np.testing.assert_allclose(similarity.local_coordinates(S), step, atol=1e-9)


@given(STEPS, STEPS)
def test_the_adjoint_carries_a_small_step_across(step, small):
    S = similarity.retract(step)
    carried = similarity.local_coordinates(S @ similarity.retract(1e-7 * small) @ similarity.invert(S))
    np.testing.assert_allclose(carried / 1e-7, similarity.adjoint(S) @ small, atol=1e-4)
