"""A batch of full binary trees, stored layer by layer so that a network takes each layer in one call."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Shaped

from jvo.tree import recursive_map, recursive_map_trees

Nodes = Any  # A pytree of arrays of shape (batch, nodes, ...).


@struct.dataclass
class TreeLayer:
    """A layer and all those below it. The chain ends in the empty layer, `TreeLayer()`."""

    subgoals: Nodes = None
    child_layer: "TreeLayer | None" = None
    depth: int = struct.field(pytree_node=False, default=0)

    @classmethod
    def from_layers(cls, layers: Sequence[Nodes]) -> "TreeLayer":
        """`layers` starts at the root."""
        return cls(layers[0], cls.from_layers(layers[1:]), len(layers)) if layers else cls()

    @classmethod
    def from_time_order(cls, nodes: Nodes) -> "TreeLayer":
        """The inverse of `df`."""
        count = jax.tree.leaves(nodes)[0].shape[1]
        if count & (count + 1):
            raise ValueError(f"a full tree has 2^depth - 1 nodes, not {count}")
        reaches = [2**height for height in reversed(range(count.bit_length()))]
        return cls.from_layers([recursive_map(lambda x, r: x[:, r - 1 :: 2 * r], nodes, r) for r in reaches])

    @property
    def layers(self) -> list[Nodes]:
        return [] if self.child_layer is None else [self.subgoals, *self.child_layer.layers]

    @property
    def bf(self) -> Nodes:
        """All nodes, breadth first."""
        return recursive_map_trees(lambda *layers: jnp.concatenate(layers, 1), self.layers)

    @property
    def df(self) -> Nodes:
        """All nodes in order, which is the order of time."""
        return recursive_map_trees(
            lambda *layers: functools.reduce(lambda above, layer: interleave(layer, above), layers),
            self.layers,
        )


def cat(*trees: TreeLayer) -> TreeLayer:
    """Joins trees on the batch axis. Any difference in depth or keys raises `ValueError`."""
    return recursive_map_trees(lambda *parts: jnp.concatenate(parts), trees)


def interleave(even: Shaped[Array, "batch n ..."], odd: Shaped[Array, "batch m ..."]) -> Array:
    """Takes from each in turn along axis 1. `odd` is as long as `even`, or one shorter."""
    batch, count, *rest = odd.shape
    pairs = jnp.stack([even[:, :count], odd], 2).reshape(batch, 2 * count, *rest)
    return jnp.concatenate([pairs, even[:, count:]], 1)
