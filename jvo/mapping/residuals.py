"""The tracker's pinhole model and robust loss, for NumPy's arrays."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jvo.geometry import projection as _projection
from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.tracking import arrays

# Their annotations name JAX's arrays.
projection: Any = _projection
cauchy_weight: Any = arrays.cauchy_weight


def cauchy_loss(chi_squared: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """The loss whose derivative is `cauchy_weight`."""
    width = 1 / (1 / cauchy_weight(1.0) - 1)
    return width * np.log1p(chi_squared / width)


def point_transform(S_map_a: Similarities, S_map_b: Similarities) -> Float[np.ndarray, "*batch 4 4"]:
    """`S_a_b`, divided by its scale. It moves homogeneous points alike, and leaves their z near 1."""
    S_a_b = similarity.invert(S_map_a) @ S_map_b
    return S_a_b / similarity.scale(S_a_b)[..., None, None]
