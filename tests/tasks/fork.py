"""A user's own backbones and losses, right and wrong."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np


class Backbone(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        maps = []
        for width in (2, 3, 4, 5):
            x = nn.Conv(width, (2, 2), 2, kernel_init=nn.initializers.constant(0.125))(x)
            x = nn.BatchNorm(not training, axis_name="data")(x) if not maps else x
            maps.append(x := nn.Dropout(0.1, deterministic=not training)(x))
        return maps


class Bare(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        return nn.Conv(3, (4, 4), 4)(x)


class Coarse(nn.Module):
    def __call__(self, x, training):
        return x[:, ::8, ::8]


class Flat(nn.Module):
    def __call__(self, x, training):
        return x.mean((1, 2))


class NoSwitch(nn.Module):
    def __call__(self, x):
        return x


class NeedsWidth(Bare):
    width: int


class Caching(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        return x * self.variable("cache", "gain", jnp.ones, ()).value


def squares(prediction, target):
    return (prediction - target) ** 2


def half_squares(prediction, target):
    return squares(prediction, target).sum((1, 2)) / 2


def weighted_steps(prediction, target):
    return squares(prediction, target) @ jnp.repeat(jnp.array([100 / 3, 1 / 3]), 3)


def unit_normal(prediction, target):
    return (squares(prediction, target) + np.log(2 * np.pi)) / 2


def mean_of_all(prediction, target):
    return squares(prediction, target).mean()


def one_argument(prediction):
    return prediction
