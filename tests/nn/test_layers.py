import flax.linen as nn
import jax
import numpy as np
import pytest

from jvo.nn.layers import GroupNorm


@pytest.mark.parametrize("batch", [0, 3])
def test_group_norm_equals_flax_and_takes_an_empty_batch(batch):
    x = np.random.default_rng(0).normal(1, 2, (3, 4, 5, 8)).astype(np.float32)
    variables = {"params": {"scale": np.arange(8.0), "bias": np.ones(8)}}
    expected = jax.jit(nn.GroupNorm(2, epsilon=1e-5).apply)(variables, x)
    np.testing.assert_allclose(jax.jit(GroupNorm(2).apply)(variables, x[:batch]), expected[:batch], atol=1e-4)
