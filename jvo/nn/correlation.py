"""Local correlation: the scores from which a network can read off how each cell of an image moved."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jvo.nn.layers import Features


def offsets(radius: int) -> Int[np.ndarray, "offsets 2"]:
    """The cells that are searched, as (right, down)."""
    return np.stack(np.meshgrid(*[np.arange(-radius, radius + 1)] * 2), -1).reshape(-1, 2)


def correlate(source: Features, target: Features, radius: int) -> Float[Array, "batch rows columns offsets"]:
    """Each source cell's dot product with the target's cells around it, in the order of `offsets`."""
    batch, rows, columns, _ = source.shape
    span, padded_columns = 2 * radius + 1, columns + 2 * radius
    target = jnp.pad(target, ((0, 0), (radius, radius), (radius, radius), (0, 0)))
    bands = []
    for down in range(span):
        # A whole row against a whole row is one fast product, of which only a band is wanted. Adding one
        # to the row length shifts each row of the product by its number, and so stands the band upright.
        products = jnp.einsum("brcf,brdf->brcd", source, target[:, down : down + rows])
        flat = jnp.pad(products.reshape(batch, rows, -1), ((0, 0), (0, 0), (0, columns)))
        bands.append(flat.reshape(batch, rows, columns, padded_columns + 1)[..., :span])
    return jnp.concatenate(bands, axis=-1)
