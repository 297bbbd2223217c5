"""Finds the keyframes that look like a view, with a vocabulary tree that grows from the map's descriptors.

A descriptor becomes a signature of 256 bits, the signs of fixed random projections, and Hamming distance
stands for the angle between descriptors. A leaf of the tree that fills is split by k-majority clustering.
So each descriptor of a query visits one leaf of bounded size, at a depth that grows with the logarithm of the
map, and there votes for the keyframe of its nearest neighbour.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt64

from jvo.mapping.map import Growing, Map, Mask, rows_of
from jvo.mapping.matching import shifted
from jvo.tracking.frontend.descriptors import LENGTH

SHIFTS = (0, 1, -1)  # In octaves: the changes of scale that a query tries.

_WORDS, _BRANCHES, _LEAF = 4, 8, 128
_FARTHEST = 80  # In bits. Unrelated descriptors are about 128 apart, and the nearest of a leaf about 85.
_Signatures = UInt64[np.ndarray, "words n"]


class _Nodes(NamedTuple):
    children: Int[np.ndarray, " nodes"]  # The first of its branches, which are neighbours. 0 for a leaf.
    leaves: Int[np.ndarray, " nodes"]
    centres: UInt64[np.ndarray, "nodes words branches"]  # Of its branches.


class _Leaves(NamedTuple):
    counts: Int[np.ndarray, " leaves"]
    signatures: UInt64[np.ndarray, "leaves words size"]
    keyframes: Int[np.ndarray, "leaves size"]  # -1 in an empty place.


class PlaceIndex:
    def __init__(self) -> None:
        bases = np.linalg.qr(np.random.default_rng(0).normal(size=(64 * _WORDS // LENGTH, LENGTH, LENGTH)))[0]
        self._planes, self._mean = np.hstack(list(bases)).astype(np.float32), None
        self._nodes = Growing(
            _Nodes(np.zeros(1, int), np.zeros(1, int), np.zeros((1, _WORDS, _BRANCHES), np.uint64))
        )
        self._leaves = Growing(_empty_leaves(1))

    @classmethod
    def of(cls, map_: Map) -> Self:
        index, seen = cls(), map_.observations
        for keyframe in range(len(map_.keyframes.frames)):
            index.add(keyframe, seen.descriptors[rows_of(seen, keyframe)])
        return index

    def add(self, keyframe: int, descriptors: UInt8[np.ndarray, "n length"]) -> None:
        if self._mean is None and len(descriptors):
            self._mean = descriptors.mean(0, dtype=np.float32)  # Planes through it halve any scene's, nearly.
        if len(descriptors := descriptors[keyframe % 2 :: 2]):  # Most points are in the next keyframe too.
            self._insert(self._sign(descriptors), np.full(len(descriptors), keyframe))

    def votes(
        self, descriptors: UInt8[np.ndarray, "n length"], allowed: Mask, shifts: tuple[int, ...]
    ) -> Float[np.ndarray, "shifts keyframes"]:
        """How much each allowed keyframe resembles the view, at each change of scale."""
        if self._mean is None or not allowed.any():
            return np.zeros((len(shifts), len(allowed)))
        return np.array([self._votes(self._sign(shifted(descriptors, -s)), allowed) for s in shifts])

    def _votes(self, signatures: _Signatures, allowed: Mask) -> np.ndarray:
        leaves, table = self._nodes.table.leaves[self._descend(signatures)], self._leaves.table
        keyframes, distances = table.keyframes[leaves], _distances(signatures, table.signatures[leaves])
        distances += np.append(_FARTHEST * ~allowed, _FARTHEST).astype(distances.dtype).take(keyframes)
        nearest = np.arange(len(leaves)), distances.argmin(1)
        weights = np.maximum(1 - distances[nearest] / _FARTHEST, 0)
        return np.bincount(keyframes[nearest].clip(0), weights, len(allowed))

    def _sign(self, descriptors: np.ndarray) -> _Signatures:
        return _pack((descriptors - self._mean) @ self._planes > 0)

    def _descend(self, signatures: _Signatures) -> Int[np.ndarray, " n"]:
        nodes, (children, _, centres) = np.zeros(signatures.shape[1], int), self._nodes.table
        while (first := children[nodes]).any():
            nodes = np.where(first > 0, first + _distances(signatures, centres[nodes]).argmin(1), nodes)
        return nodes

    def _insert(self, signatures: _Signatures, keyframes: Int[np.ndarray, " n"]) -> None:
        """What does not fit its leaf is dropped: it is a pattern that repeats, and so tells little."""
        nodes = self._descend(signatures)
        order = np.argsort(nodes, kind="stable")
        nodes, table = nodes[order], self._leaves.table
        leaves = self._nodes.table.leaves[nodes]
        places = table.counts[leaves] + np.arange(len(nodes)) - np.searchsorted(nodes, nodes)
        filled, fits = nodes[places == _LEAF - 1], places < _LEAF
        leaves, places, order = leaves[fits], places[fits], order[fits]
        table.signatures[leaves, :, places] = signatures.T[order]
        table.keyframes[leaves, places] = keyframes[order]
        np.add.at(table.counts, leaves, 1)
        for node in filled.tolist():
            self._split(node)

    def _split(self, node: int) -> None:
        leaf, table = self._nodes.table.leaves[node], self._leaves.table
        signatures, keyframes = table.signatures[leaf].copy(), table.keyframes[leaf].copy()
        bits = np.unpackbits(signatures.T.copy().view(np.uint8), axis=1) - np.float32(0.5)
        centres = signatures[:, :: _LEAF // _BRANCHES]
        for _ in range(3):
            nearest = _distances(signatures, centres).argmin(1)
            centres = _pack((nearest == np.arange(_BRANCHES)[:, None]).astype(np.float32) @ bits > 0)
        if np.ptp(_distances(signatures, centres).argmin(1)) == 0:
            return  # They are all alike, so the leaf stays full.
        leaves = np.append(leaf, len(self._leaves) + np.arange(_BRANCHES - 1))
        table.counts[leaf], table.keyframes[leaf] = 0, -1
        self._leaves.extend(_empty_leaves(_BRANCHES - 1))
        self._nodes.table.children[node], self._nodes.table.centres[node] = len(self._nodes), centres
        self._nodes.extend(_Nodes(np.zeros_like(leaves), leaves, np.zeros((_BRANCHES, _WORDS, _BRANCHES))))
        self._insert(signatures, keyframes)


def _empty_leaves(count: int) -> _Leaves:
    signatures = np.zeros((count, _WORDS, _LEAF), np.uint64)
    return _Leaves(np.zeros(count, int), signatures, np.full((count, _LEAF), -1, np.int32))


def _pack(bits: Bool[np.ndarray, "n bits"]) -> _Signatures:
    return np.packbits(bits, axis=1).view(np.uint64).T


def _distances(signatures: _Signatures, others: UInt64[np.ndarray, "*n words m"]) -> Int[np.ndarray, "n m"]:
    return np.bitwise_count(signatures.T[..., None] ^ others).sum(1, dtype=np.uint16)
