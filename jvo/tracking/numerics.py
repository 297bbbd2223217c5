"""Small numerical tools that the tracker's parts share.

Arrays of points keep the point axis last, as in `"3 n"`. Poses then act by `T @ points`, and a CPU fills its
vector registers with neighbouring points.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Scalar = Float[Array, ""]
Flag = Bool[Array, ""]
Index = Int[Array, ""]
Matrices2 = Float[Array, "2 2 n"]

_Tree = TypeVar("_Tree")


def keep(tree: _Tree) -> _Tree:
    """Has arrays computed once and stored. XLA would otherwise repeat their arithmetic inside each user."""
    return jax.lax.optimization_barrier(tree)


def choose(condition: Bool[Array, "..."], if_true: _Tree, if_false: _Tree) -> _Tree:
    """`jnp.where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def pick(tree: _Tree, index: Any) -> _Tree:
    """Indexes the first axis of every array in a pytree."""
    return jax.tree.map(lambda array: array[index], tree)


def masked_median(values: Float[Array, " n"], valid: Bool[Array, " n"], default: float | Scalar) -> Scalar:
    """The median of the valid values, or `default` if there are none."""
    count = valid.sum()
    ordered = jnp.sort(jax.lax.stop_gradient(jnp.where(valid, values, jnp.inf)))
    return jnp.where(count > 0, ordered[count // 2], default)


def first_maximum(values: Float[Array, " choices *points"]) -> Int[Array, "*points"]:
    """`argmax` over the first axis, as two plain reductions. They vectorise, and its one does not."""
    values = keep(values)
    numbers = jnp.arange(len(values), dtype=values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return jnp.where(values < values.max(0), len(values) - 1, numbers).min(0).astype(jnp.int32)


def slide(values: Array, side: int, combine: Callable[[Array, Array], Array] = jnp.add) -> Array:
    """Reduces every whole square window over the first two axes. `reduce_window` can be 20 times slower."""
    for axis in 0, 1:
        count, values = values.shape[axis] - side + 1, keep(values)
        shifted = [jax.lax.slice_in_dim(values, shift, shift + count, axis=axis) for shift in range(side)]
        values = functools.reduce(combine, shifted)
    return values


def cauchy_weight(squared_sigmas: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The weight of a residual. It halves at 2.4 sigma, which keeps 95 % efficiency under Gaussian noise."""
    return 1 / (1 + squared_sigmas / 2.4**2)


def solve_positive(matrix: Float[Array, "k k"], right: Float[Array, "k ..."]) -> Float[Array, "k ..."]:
    """Solves a positive semi-definite system. Directions that it leaves open get zero."""
    # Damping relative to the diagonal holds in any units, and is just above the rounding.
    damped = matrix + jnp.diag(25 * jnp.finfo(matrix.dtype).eps * jnp.diag(matrix) + 1e-9)
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(damped), True), right)


def matrices2(xx: Array, xy: Array, yx: Array, yy: Array) -> Matrices2:
    return jnp.stack([jnp.stack([xx, xy]), jnp.stack([yx, yy])])


def isotropic(variances: Float[Array, "#n"]) -> Matrices2:
    return jnp.eye(2)[..., None] * variances


def invert2(matrices: Matrices2) -> Matrices2:
    """The inverses of matrices with a positive determinant."""
    (a, b), (c, d) = matrices
    return matrices2(d, -b, -c, a) / jnp.maximum(a * d - b * c, 1e-12)


def whitening2(covariances: Matrices2) -> Matrices2:
    """Matrices that turn errors of these covariances into unit ones: their inverse Cholesky factors."""
    (xx, xy), (_, yy) = covariances
    first = jax.lax.rsqrt(xx)
    second = jax.lax.rsqrt(jnp.maximum(yy - xy * xy / xx, 1e-4 * yy))
    return matrices2(first, jnp.zeros_like(xx), -xy / xx * second, second)


def multiply(
    left: Float[Array, "i j *points"], right: Float[Array, "j k *points"]
) -> Float[Array, "i k *points"]:
    """A small matrix product for each point, written out so that it fuses into one loop over the points."""
    left, right = keep((left, right))
    terms = [left[:, j, None] * right[j] for j in range(len(right))]
    return keep(sum(terms[1:], terms[0]))


def apply(
    matrices: Float[Array, "i j *points"], vectors: Float[Array, " j *points"]
) -> Float[Array, " i *points"]:
    """A small matrix-vector product for each point."""
    return multiply(matrices, vectors[:, None])[:, 0]
