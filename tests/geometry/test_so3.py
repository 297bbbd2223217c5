import jax
import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from jvo.geometry import so3

exp, log = jax.jit(so3.exp), jax.jit(so3.log)
vectors = st.tuples(*[st.floats(-4, 4, width=32)] * 3)


@given(vectors, st.sampled_from([1, 1e-2, 1e-4, 1e-6]))
@example((0, 3.1415, 0), 1)
@example((-2.2214, 0, 2.2214), 1)
def test_both_maps_agree_with_scipy(vector, scale):
    vector = np.float32(vector) * np.float32(scale)
    rotation = Rotation.from_rotvec(vector)
    np.testing.assert_allclose(exp(vector), rotation.as_matrix(), atol=2e-6)
    found = log(rotation.as_matrix().astype(np.float32))
    np.testing.assert_allclose(found, rotation.as_rotvec(), atol=2e-6 * scale)


def test_gradients_are_exact_at_the_identity_and_near_half_a_turn():
    jacobian = jax.jit(jax.vmap(jax.jacrev(lambda vector: so3.log(so3.exp(vector)))))
    at = np.float32([[0, 0, 0], [1e-4, 0, 0], [1e-3, -1e-3, 0], [0, 0, 3.14]])
    np.testing.assert_allclose(jacobian(at), [np.eye(3)] * 4, atol=1e-5)
