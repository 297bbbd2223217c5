"""Diagonal Gaussians, as pytrees."""

import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

_Values = Float[Array, "*batch size"]


class Gaussian(NamedTuple):
    """Every method works element by element. `recursive_map(..., target_class=Gaussian)` takes it whole."""

    mean: _Values
    log_std: _Values

    @classmethod
    def from_joined(cls, values: Float[Array, "*batch 2*size"]) -> Self:
        """From a network's output: the means, then the log standard deviations."""
        return cls(*jnp.split(values, 2, axis=-1))

    def sample(self, noise: _Values) -> _Values:
        """The draw that standard normal `noise` stands for."""
        return self.mean + jnp.exp(self.log_std) * noise

    def nll(self, values: _Values) -> _Values:
        distance = (values - self.mean) * jnp.exp(-self.log_std)
        return distance**2 / 2 + self.log_std + math.log(2 * math.pi) / 2

    def kl(self, other: "Gaussian") -> _Values:
        """KL(self || other), in nats."""
        log_ratio = self.log_std - other.log_std
        distance = (self.mean - other.mean) * jnp.exp(-other.log_std)
        return (jnp.expm1(2 * log_ratio) + distance**2) / 2 - log_ratio
