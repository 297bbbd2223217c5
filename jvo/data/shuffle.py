"""A random order of any number of examples, in which each place can be looked up alone."""

import numpy as np
from jaxtyping import Int, UInt64

_ROUNDS = 48  # Each moves half of the examples, to anywhere.


def shuffled(positions: Int[np.ndarray, " n"], size: int, seed: int) -> Int[np.ndarray, " n"]:
    """The example at each position of a stream in which each epoch is a new permutation of `size`.

    It is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). A round pairs the examples off, and a
    coin for each pair says whether the two change places. So it is a permutation by construction.
    """
    epochs, index = np.divmod(positions.astype(np.uint64), np.uint64(size))
    key = _hash(epochs + np.random.SeedSequence(seed).generate_state(1, np.uint64))
    for _ in range(_ROUNDS):
        key = _hash(key)
        partner = (key % size + size - index) % size
        index = np.where(_hash(key ^ _hash(np.maximum(index, partner))) & 1, partner, index)
    return index.astype(np.int64)


def _hash(x: UInt64[np.ndarray, " n"]) -> UInt64[np.ndarray, " n"]:
    """A step of SplitMix64."""
    x = x + 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)
