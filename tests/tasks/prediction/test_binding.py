import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.errors import UserError
from jvo.tasks.prediction import ModelConfig, PredictionConfig
from jvo.tasks.prediction.binding import (
    adaptive_weights,
    alignment_posterior,
    balanced,
    kept_in_order,
    time_warp,
)

bind_all = jax.jit(lambda end, levels: balanced(end, levels).df, static_argnums=1)
posterior, warp = jax.jit(alignment_posterior), jax.jit(time_warp)
SEEDS = st.integers(0, 2**32)


def test_the_balanced_rule_on_five_frames():
    nodes = bind_all(np.array([4]), 3)
    assert np.where(nodes["used"], nodes["time"], -1).tolist() == [[-1, 0, 1, 2, -1, 3, 4]]


@pytest.mark.parametrize("levels", range(1, 9))
def test_each_frame_has_exactly_one_node_at_every_length_that_fits(levels):
    nodes = jax.device_get(bind_all(np.arange(2**levels - 1), levels))
    for end, (times, used) in enumerate(zip(nodes["time"], nodes["used"], strict=True)):
        assert times[used].tolist() == list(range(end + 1))


def test_a_sequence_longer_than_the_tree_is_refused():
    with pytest.raises(ValueError, match="holds 7 frames, not 8"):
        balanced(np.array([2, 7]), 3)
    with pytest.raises(UserError, match="holds 63 frames"):
        PredictionConfig(length=64, model=ModelConfig(levels=6))


@given(st.lists(st.booleans(), min_size=7, max_size=7).filter(any))
def test_kept_nodes_come_in_order_and_node_zero_is_not_special(keep):
    order, last = jax.jit(kept_in_order)(np.array(keep))
    kept = np.flatnonzero(keep).tolist()
    assert order.tolist() == kept + kept[-1:] * (7 - len(kept)) and last == len(kept) - 1


@given(SEEDS, st.integers(0, 4), st.sampled_from([0.1, 1, 30]))
def test_adaptive_weights_equal_the_sum_over_all_alignments(seed, end, scale):
    costs = scale * np.random.default_rng(seed).random((7, 5)).astype(np.float32)
    sums = np.zeros((7, 5))
    for advances in itertools.combinations(range(1, 7), end):
        cells = np.arange(7), np.isin(np.arange(7), advances).cumsum()
        sums[cells] += np.exp(-costs[cells].sum(dtype=np.float64))
    expected = sums / sums.sum(1, keepdims=True)
    np.testing.assert_allclose(posterior(costs, end), expected, atol=2e-5)
    shared = expected / np.maximum(expected.sum(0), 1e-7)
    np.testing.assert_allclose(jax.jit(adaptive_weights)(costs, end), shared, atol=2e-5)


@pytest.mark.parametrize("end", [0, 57, 199])
@pytest.mark.parametrize("temperature", [1, 1e-3])
def test_255_nodes_in_float32_agree_with_float64(end, temperature):
    costs = (4 * np.random.default_rng(0).random((255, 200)) / temperature).astype(np.float32)

    def forward(costs):
        rows = [np.where(np.arange(end + 1) == 0, -costs[0], -np.inf)]
        for row in costs[1:]:
            rows.append(np.logaddexp(rows[-1], np.append(-np.inf, rows[-1][:-1])) - row)
        return np.array(rows)

    exact = costs[:, : end + 1].astype(np.float64)
    F, B = forward(exact), forward(exact[::-1, ::-1])[::-1, ::-1]
    ours = np.asarray(posterior(costs, end))
    assert ours.dtype == np.float32 and not ours[:, end + 1 :].any()
    np.testing.assert_allclose(ours[:, : end + 1], np.exp(F + B + exact - F[-1, -1]), atol=2e-3)


@given(SEEDS, st.integers(0, 4), st.integers(0, 3))
def test_time_warping_follows_the_cheapest_of_all_paths(seed, last_node, end):
    costs = np.random.default_rng(seed).random((5, 4)).astype(np.float32)

    def paths(node, frame):
        earlier = [(node - a, frame - b) for a, b in ((1, 1), (1, 0), (0, 1)) if node >= a and frame >= b]
        return [[*path, (node, frame)] for cell in earlier for path in paths(*cell)] or [[(0, 0)]]

    best = min(paths(last_node, end), key=lambda path: sum(costs[cell] for cell in path))
    expected = [
        min((cell for cell in best if cell[1] == t), key=costs.__getitem__)[0] for t in range(end + 1)
    ]
    assert warp(costs, last_node, end)[: end + 1].tolist() == expected
