"""Gaussians, `unroll` and tree layers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from jvo.nn.gaussian import Gaussian
from jvo.nn.tree_layers import TreeLayer, cat
from jvo.nn.unroll import unroll
from jvo.tree import recursive_map


def test_gaussian_agrees_with_scipy_and_its_kl_with_quadrature():
    q, p = stats.norm(0.3, 0.5), stats.norm(-1.0, 2.0)
    ours_q, ours_p = (Gaussian(jnp.float32(x.mean()), jnp.log(x.std())) for x in (q, p))
    kl = integrate.quad(lambda x: q.pdf(x) * (q.logpdf(x) - p.logpdf(x)), -10, 10)[0]
    assert ours_q.kl(ours_p) == pytest.approx(kl, rel=1e-5)
    assert ours_q.nll(1.7) == pytest.approx(-q.logpdf(1.7), rel=1e-5)
    assert ours_q.sample(2.0) == pytest.approx(1.3)


def test_a_gaussian_is_a_container_or_a_leaf_as_asked():
    tree = {"q": Gaussian(np.ones(2), np.zeros(2)), "rest": None}
    assert recursive_map(np.sum, tree) == {"q": Gaussian(2, 0), "rest": None}
    assert recursive_map(lambda law: law.mean.sum(), tree, target_class=Gaussian) == {"q": 2, "rest": None}


def add(total, x, gain=1.0):
    return {"total": total + gain * x, "law": Gaussian(total, x)}


X, ZERO = np.float32([[1, 2, 3, 4]]), {"total": np.zeros(1, np.float32)}


def test_unroll_feeds_outputs_back_and_stacks_through_distributions():
    outputs = unroll(add, {"x": X}, 3, ZERO, {"gain": 10.0})
    assert outputs["total"].tolist() == [[10, 30, 60]]
    assert outputs["law"].mean.tolist() == [[0, 10, 30]]


def test_unroll_is_one_scan_whatever_the_length():
    program = jax.make_jaxpr(lambda x: unroll(add, {"x": x}, 500, ZERO))(np.ones((1, 500), np.float32))
    assert [step.params["length"] for step in program.eqns if step.primitive.name == "scan"] == [500]


def test_unroll_forces_partial_sequences_and_then_runs_free():
    forced = {"total": np.float32([[100, 200]]), "x": np.float32([[7]])}
    assert unroll(add, {"x": X}, 4, None, None, forced)["total"].tolist() == [[107, 202, 205, 209]]


def test_unroll_feeds_back_an_output_that_had_no_initial_value():
    def delay(x, last=None):
        return {"last": x, "seen": -x if last is None else last}

    assert unroll(delay, {"x": X}, 4)["seen"].tolist() == [[-1, 1, 2, 3]]


@pytest.mark.parametrize(
    ("inputs", "initial", "static", "message"),
    [
        ({"x": X}, ZERO, {"x": 1.0}, "x: given as more than one"),
        ({"x": X}, ZERO | {"gain": 1.0}, {}, "gain: given an initial value"),
        ({"x": X}, {}, ZERO, "total: both an output"),
        ({"x": X[:, :2]}, ZERO, {}, "x: shorter than 4"),
    ],
)
def test_unroll_refuses_clashing_names(inputs, initial, static, message):
    with pytest.raises(ValueError, match=message):
        unroll(add, inputs, 4, initial, static)


def test_tree_layers_have_both_views_and_join_on_the_batch():
    tree = TreeLayer.from_time_order({"t": np.arange(7)[None], "none": None})
    assert (tree.depth, tree.child_layer.child_layer.child_layer) == (3, TreeLayer())
    assert tree.bf["t"].tolist() == [[3, 1, 5, 0, 2, 4, 6]]
    joined = jax.jit(lambda a: cat(a, jax.tree.map(lambda x: x + 10, a)))(tree)
    assert joined.df["t"].tolist() == [list(range(7)), list(range(10, 17))] and joined.df["none"] is None


def test_trees_that_differ_are_not_joined():
    deep = TreeLayer.from_time_order({"t": np.zeros((1, 7))})
    for other in ({"t": np.zeros((1, 3))}, {"u": np.zeros((1, 7))}):
        with pytest.raises(ValueError, match="differ"):
            cat(deep, TreeLayer.from_time_order(other))
    with pytest.raises(ValueError, match="not 6"):
        TreeLayer.from_time_order(np.zeros((1, 6)))
