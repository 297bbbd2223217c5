"""Random changes of colour, which move no label. They run on the device, on levels from 0 to 255."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key, Shaped

from jvo.tasks.keypoints.config import AugmentConfig

_Image = Float[Array, "height width 3"]
_Images = Float[Array, "batch height width 3"]
_Change = Callable[[Key[Array, ""], _Image], _Image]
_BLUR_RADIUS = 5  # Pixels: over three times the widest sigma.


def recolour(
    keys: Key[Array, " batch"],
    images: Shaped[Array, "batch height width 3"],
    step: Int[Array, ""],
    config: AugmentConfig,
) -> _Images:
    """Each image draws which changes it gets, and how strongly.

    Their order is the whole step's. With one for each image, every change would be computed in every turn.
    """
    shares = {
        blur: config.blur,
        grey: config.grey,
        noise: config.noise,
        hue: config.hue,
        contrast: config.contrast,
    }
    changes = [
        functools.partial(jax.vmap(functools.partial(_perhaps, change, share, number)), keys)
        for number, (change, share) in enumerate(shares.items())
        if share
    ]
    if not changes:
        return images
    order = jax.random.permutation(jax.random.key(step), len(changes))
    return jax.lax.fori_loop(
        0,
        len(changes),
        lambda turn, x: jax.lax.switch(order[turn], changes, x),
        jnp.asarray(images, jnp.float32),
    )


def _perhaps(change: _Change, share: float, number: int, key: Key[Array, ""], image: _Image) -> _Image:
    switch, own = jax.random.split(jax.random.fold_in(key, number))
    return jnp.where(jax.random.uniform(switch) < share, change(own, image).clip(0, 255), image).astype(
        image.dtype
    )


def blur(key: Key[Array, ""], image: _Image) -> _Image:
    sigma = jax.random.uniform(key, minval=0.3, maxval=1.5)
    taps = jax.nn.softmax(-0.5 * jnp.square(jnp.arange(-_BLUR_RADIUS, _BLUR_RADIUS + 1) / sigma))
    height, width, _ = image.shape
    x = jnp.pad(image, [(_BLUR_RADIUS, _BLUR_RADIUS)] * 2 + [(0, 0)], "reflect")
    rows = functools.reduce(jnp.add, (tap * x[i : i + height] for i, tap in enumerate(taps)))
    return functools.reduce(jnp.add, (tap * rows[:, i : i + width] for i, tap in enumerate(taps)))


def grey(key: Key[Array, ""], image: _Image) -> _Image:
    return jnp.broadcast_to((image * jnp.array([0.299, 0.587, 0.114])).sum(-1, keepdims=True), image.shape)


def noise(key: Key[Array, ""], image: _Image) -> _Image:
    strength, pixels = jax.random.split(key)
    return image + jax.random.uniform(strength, maxval=0.05 * 255) * jax.random.normal(pixels, image.shape)


def hue(key: Key[Array, ""], image: _Image) -> _Image:
    """Moves hue and saturation by up to 20 of 256 levels each."""
    return shift_hsv(image, *jax.random.uniform(key, (2,), minval=-20 / 256, maxval=20 / 256))


def shift_hsv(image: _Image, turns: Array, saturation_change: Array) -> _Image:
    red, green, blue = jnp.split(image, 3, axis=-1)
    value = image.max(-1, keepdims=True)
    chroma = value - image.min(-1, keepdims=True)
    unit = jnp.maximum(chroma, 1e-6)
    sixths = jnp.where(value == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    sixths = jnp.where(value == red, (green - blue) / unit, sixths) + 6 * turns
    saturation = (chroma / jnp.maximum(value, 1e-6) + saturation_change).clip(0, 1)
    places = (jnp.array([5, 3, 1]) + sixths) % 6
    return value * (1 - saturation * jnp.minimum(places, 4 - places).clip(0, 1))


def contrast(key: Key[Array, ""], image: _Image) -> _Image:
    return 128 + jax.random.uniform(key, minval=0.5, maxval=2) * (image - 128)
