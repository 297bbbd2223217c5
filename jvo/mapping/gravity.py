"""Keeps a map level: all keyframes that know gravity from an IMU must agree on where down is.

That direction is one more unknown for each part of the map, numbered after the keyframes.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.mapping.map import Keyframes, Mask
from jvo.mapping.normal_equations import Terms, solve, sum_by

# Neighbouring keyframes share their error of gravity, and would bend the path by it. So it is made to
# correct only the drift over about this many.
_KEYFRAMES = 100


class Gravity(NamedTuple):
    keyframes: Keyframes  # For their `downs` and `parts`.
    stiffness: float  # In radians: the deviation that the other terms allow between two keyframes.

    def chi_squared(self, S_map_keyframe: Similarities) -> float:
        return float((self._tilts(S_map_keyframe).errors ** 2).sum())

    def solve(
        self, terms: list[Terms], free: Mask, S_map_keyframe: Similarities
    ) -> Float[np.ndarray, "keyframes size"]:
        """The keyframes' steps, with gravity's terms added to the others."""
        if not self.keyframes.downs.any():
            return solve(terms, free)
        tilts, size = self._tilts(S_map_keyframe), terms[0].blocks.shape[-1]
        downs, own, shared = tilts.downs[tilts.parts], tilts.rows, len(free) + tilts.parts
        across = (np.eye(3) - downs[:, :, None] * downs[:, None]) / (_KEYFRAMES * self.stiffness)
        jacobians = np.pad([across @ tilts.R_map_keyframe, -across], ((0, 0), (0, 0), (0, 0), (3, size - 6)))
        terms.append(
            Terms(
                rows=np.concatenate([own, own, shared, shared]),
                columns=np.concatenate([own, shared, own, shared]),
                blocks=(jacobians.mT[:, None] @ jacobians).reshape(-1, size, size),
                gradient_rows=np.concatenate([own, shared]),
                gradients=(jacobians.mT @ tilts.errors[..., None]).reshape(-1, size),
            )
        )
        return solve(terms, np.append(free, np.ones(len(tilts.downs), bool)))[: len(free)]

    def _tilts(self, S_map_keyframe: Similarities) -> "_Tilts":
        rows = np.flatnonzero(self.keyframes.downs.any(1))
        labels, parts = np.unique(self.keyframes.parts[rows], return_inverse=True)
        R_map_keyframe = similarity.rigid(S_map_keyframe[rows])[:, :3, :3]
        own = np.einsum("nij,nj->ni", R_map_keyframe, self.keyframes.downs[rows])
        # An accelerometer's sign may have been found out late, which leaves earlier keyframes upside down.
        latest = np.zeros((len(labels), 3))
        latest[parts] = own
        own *= np.sign((own * latest[parts]).sum(1, keepdims=True))
        downs = sum_by(parts, own, len(labels))
        downs /= np.linalg.norm(downs, axis=1, keepdims=True)
        errors = np.cross(own, downs[parts]) / (_KEYFRAMES * self.stiffness)
        return _Tilts(rows, parts, R_map_keyframe, downs, errors)


class _Tilts(NamedTuple):
    """Of the keyframes that know gravity."""

    rows: Int[np.ndarray, " n"]
    parts: Int[np.ndarray, " n"]  # Counted from 0.
    R_map_keyframe: Float[np.ndarray, "n 3 3"]
    downs: Float[np.ndarray, "parts 3"]  # Each part's mean, in the map's frame.
    errors: Float[np.ndarray, "n 3"]  # The whitened turn to that mean, about the map's axes.
