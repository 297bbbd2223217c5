import collections
import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo import tree

leaves = st.none() | st.integers(-9, 9).map(np.asarray)
trees = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.sampled_from("zya"), inner)
    ),
    max_leaves=8,
)


class Point(NamedTuple):
    x: object
    y: object


@dataclasses.dataclass
class Gaussian:
    mean: object

    def to_dict(self):
        return {"mean": self.mean}


@given(trees)
def test_maps_agree_with_jax_and_keep_the_order_of_keys(value):
    doubled = jax.tree.map(lambda x: 2 * x, value)
    assert tree.recursive_map(np.multiply, value, 2) == doubled
    assert tree.recursive_map_trees(np.add, [value, doubled]) == jax.tree.map(lambda x: 3 * x, value)
    assert repr(tree.recursive_map(lambda x: x, value)) == repr(value)
    assert repr(tree.recursive_map_trees(lambda x, _: x, [value, doubled])) == repr(value)


def test_containers_keep_their_class():
    one = np.asarray(1)
    value = collections.OrderedDict(b=Point(one, None), a=collections.defaultdict(list, g=Gaussian(one)))
    for result in (
        tree.recursive_map(lambda x: 2 * x, value),
        tree.recursive_map_trees(np.add, [value, value]),
    ):
        assert result == collections.OrderedDict(b=Point(2, None), a={"g": Gaussian(2)})
        assert (type(result), type(result["b"]), result["a"]["new"]) == (collections.OrderedDict, Point, [])


def test_a_container_can_be_the_target_and_other_leaves_follow_the_options():
    value = [Gaussian(3), "text"]
    assert tree.recursive_map(
        lambda g: g.mean, value, target_class=Gaussian, only_target=True, strict=True
    ) == [3, "text"]
    assert tree.recursive_map(str.upper, ["text"]) == ["TEXT"]
    for options in ({"strict": True}, {}):
        with pytest.raises(ValueError, match="str"):
            tree.recursive_map(lambda x: x + 1, ["text"], **options)
    with pytest.raises(ZeroDivisionError):
        tree.recursive_map(lambda x: 1 / 0, [np.ones(1)])


@pytest.mark.parametrize(
    "pair", [({"a": 1}, {"a": 1, "b": 2}), ([1, 2], [1]), ([None], [1]), ([1], 1), ([[]], [None])]
)
def test_trees_that_differ_are_refused(pair):
    with pytest.raises(ValueError, match="differ"):
        tree.recursive_map_trees(max, pair)


def test_dict_helpers():
    values = {"b": 1, "a": 2}
    assert list(tree.map_dict(str, values).items()) == [("b", "1"), ("a", "2")]
    assert tree.filter_dict(lambda key, value: key == "a" and value == 2, values) == {"a": 2}
    assert tree.subdict(values, ["a", "c"], strict=False) == {"a": 2}
    assert tree.dict_of_lists([values, {"a": 4, "b": 3}]) == {"b": [1, 3], "a": [2, 4]}
    with pytest.raises(KeyError, match="c"):
        tree.subdict(values, ["c"])


def test_batch_apply_under_jit_equals_two_vmaps():
    def fn(inputs, *, gain):
        assert inputs["x"].ndim == 2
        return {"sum": gain * inputs["x"].sum(-1), "none": None}

    x = jnp.arange(24.0).reshape(2, 3, 4)
    result = jax.jit(lambda x: tree.batch_apply(fn, {"x": x}, gain=2))(x)
    np.testing.assert_array_equal(result["sum"], 2 * jax.vmap(jax.vmap(jnp.sum))(x))
    with pytest.raises(ValueError, match="two leading axes"):
        tree.batch_apply(np.add, x, x.swapaxes(0, 1))


def test_parameter_counts():
    params = {
        "encoder": {"a": np.ones((2, 3)), "b": {"c": np.ones(4)}},
        "gain": jax.ShapeDtypeStruct((5,), "f4"),
    }
    assert tree.num_parameters(params) == 15
    assert tree.num_parameters(params, 2) == {"encoder": {"a": 6, "b": 4}, "gain": 5}


@given(st.lists(st.lists(st.integers(-99, 99), min_size=1), min_size=1, max_size=5))
def test_the_running_mean_of_batches_is_the_mean_of_their_examples(batches):
    running, update = tree.RunningMean(), jax.jit(tree.update_mean)
    for batch in batches:
        running = update(running, {"loss": [np.float32(np.mean(batch))]}, len(batch))
    assert running.mean["loss"][0] == pytest.approx(np.concatenate(batches).mean(), abs=1e-4)
