"""The loss terms. Each gives one value for each segment, from its real steps alone."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jvo.geometry.euler import angles_from_rotation
from jvo.geometry.rigid import full_precision
from jvo.labels.units import batch_scales
from jvo.nn.plugins import user_loss
from jvo.tasks.sequences.config import LossConfig
from jvo.tasks.sequences.layers import Valid
from jvo.tasks.sequences.model import Estimate
from jvo.tasks.sequences.motion import Convention, Labels, Path, to_labels, to_path
from jvo.training.task import AXIS

Losses = Float[Array, " batch"]
_BENCHMARK_ROTATION_WEIGHT = 100.0


@full_precision
def sequence_loss(
    config: LossConfig,
    convention: Convention,
    estimate: Estimate,
    labels: Labels,
    valid: Valid,
    counted: Bool[Array, " batch"],
) -> tuple[Losses, dict[str, Losses]]:
    """The weighted sum, and what to log: the plain benchmark loss, and each term if there are several.

    `counted` is False on the segments that only fill a batch.
    """
    terms = _Terms(config, convention, estimate, labels, valid, counted)
    values = {name: getattr(terms, name)() for name in config.terms}
    logged = {f"{name}_term": value for name, value in values.items() if len(values) > 1}
    logged["benchmark_loss"] = _weighted(estimate.labels - labels, valid, _BENCHMARK_ROTATION_WEIGHT)
    return sum(weight * values[name] for name, weight in config.terms.items()), logged  # type: ignore[return-value]


def in_label_units(
    estimate: Estimate, labels: Labels, units: Int[Array, " batch"], counted: Valid
) -> Estimate:
    """The estimate at the scale of each monocular path, after which no term depends on its own scale."""
    scales = batch_scales(units, labels[..., 3:], estimate.labels[..., 3:], counted)[:, None, None]
    return jax.tree.map(lambda vectors: vectors * jnp.where(jnp.arange(6) < 3, 1, scales), estimate)


@dataclasses.dataclass
class _Terms:
    """A method for each key of `TermWeights`, and one for the user's `function`."""

    _config: LossConfig
    _convention: Convention
    _estimate: Estimate
    _labels: Labels
    _valid: Valid
    _counted: Bool[Array, " batch"]

    def __post_init__(self) -> None:
        self._frames = jnp.pad(self._valid, ((0, 0), (1, 0)), constant_values=True)
        self._weighted = functools.partial(_weighted, rotation_weight=self._config.rotation_weight)

    @functools.cached_property
    def _paths(self) -> list[Path]:
        """The estimate's and the true one."""
        return [to_path(labels, self._convention) for labels in (self._estimate.labels, self._labels)]

    def function(self) -> Losses:
        assert self._config.function
        return _mean(user_loss(self._config.function, self._estimate.labels, self._labels, 2), self._valid)

    def steps(self) -> Losses:
        return self._weighted(self._estimate.labels - self._labels, self._valid)

    def absolute(self) -> Losses:
        """The same with absolute errors, where a radian weighs the root of what a squared one does."""
        errors = self._estimate.labels - self._labels
        return _weighted(errors, self._valid, self._config.rotation_weight**0.5, jnp.abs)

    def rmse(self) -> Losses:
        """One root over the whole batch, on all devices."""
        squares = _mean(jnp.square(self._estimate.labels - self._labels).mean(-1), self._valid)
        total, count = jax.lax.psum((jnp.where(self._counted, squares, 0).sum(), self._counted.sum()), AXIS)
        return jnp.zeros_like(squares) + jnp.sqrt(total / count + 1e-7)

    def poses(self) -> Losses:
        estimated, true = map(_as_vectors, self._paths)
        return self._weighted(_wrapped(estimated - true), self._frames)

    def matrices(self) -> Losses:
        (R, t), (R_true, t_true) = self._paths
        rotation = self._config.rotation_weight * jnp.square(R - R_true).mean((-2, -1))
        return _mean(rotation + jnp.square(t - t_true).mean(-1), self._frames)

    def global_output(self) -> Losses:
        assert self._estimate.poses is not None  # The config has checked it.
        true = _as_vectors(self._paths[1])[:, 1:]
        return self._weighted(_wrapped(self._estimate.poses - true), self._valid)

    def spans(self) -> Losses:
        total = self.steps()
        for span in (2**power for power in range(1, self._valid.shape[1].bit_length())):
            estimated, true = (to_labels(path, self._convention, span) for path in self._paths)
            total += self._weighted(_wrapped(estimated - true), self._frames[:, span:])
        return total

    def loop(self) -> Losses:
        estimated, true = (_length(t[:, :, None] - t[:, None]) for _, t in self._paths)
        squares = jnp.where(true <= self._config.loop_radius, jnp.square(estimated - true), 0)
        return _mean(_mean(squares, self._frames[:, None]), self._frames)

    def distances(self) -> Losses:
        """The mean distance and the mean geodesic angle between the accumulated poses, after the first."""
        (R, t), (R_true, t_true) = self._paths
        turn = R_true @ R.mT
        twice_sine = _length((turn - turn.mT)[..., (2, 0, 1), (1, 2, 0)])
        angle = jnp.arctan2(twice_sine, jnp.trace(turn, axis1=-2, axis2=-1) - 1)
        return _mean((_length(t - t_true) + self._config.rotation_weight * angle)[:, 1:], self._valid)


def _weighted(
    errors: Labels, valid: Valid, rotation_weight: float, penalty: Callable[[Array], Array] = jnp.square
) -> Losses:
    penalties = penalty(errors)
    return _mean(rotation_weight * penalties[..., :3].mean(-1) + penalties[..., 3:].mean(-1), valid)


def _mean(values: Float[Array, "*batch n"], valid: Bool[Array, "*batch n"]) -> Float[Array, "*batch"]:
    return jnp.where(valid, values, 0).sum(-1) / jnp.maximum(valid.sum(-1), 1)


def _as_vectors(path: Path) -> Float[Array, "batch frames 6"]:
    return jnp.concatenate([angles_from_rotation(path.R), path.t], axis=-1)


def _wrapped(errors: Labels) -> Labels:
    """Each difference of angles, the short way round."""
    return errors.at[..., :3].add(-2 * jnp.pi * jnp.round(errors[..., :3] / (2 * jnp.pi)))


def _length(vectors: Float[Array, "*batch 3"]) -> Float[Array, "*batch"]:
    """With a gradient of zero, and not NaN, at zero."""
    squares = jnp.square(vectors).sum(-1)
    return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)
