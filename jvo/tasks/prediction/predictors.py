"""The two ways to fill in the encodings between a start and a goal: by halving, and from left to right."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jvo.nn.gaussian import Gaussian
from jvo.nn.tree_layers import TreeLayer, interleave
from jvo.nn.unroll import unroll
from jvo.tasks.prediction.binding import balanced, take
from jvo.tasks.prediction.config import ModelConfig
from jvo.tasks.prediction.layers import LSTM, MLP, TemporalEncoder, Vectors, linear, lstm_state_size, mlp

_KEY_SIZE = 32
_INITIAL_STATE_WIDTH = 32

Ends = Float[Array, "batch 2 size"]  # The encodings of the start and the goal.
Noise = Float[Array, "batch slots size"]  # Standard normal, in time order. For foresight, the actions.


class Observed(NamedTuple):
    """The true sequence, which only the posterior sees."""

    encodings: Float[Array, "batch time size"]
    real: Bool[Array, "batch time"]


class Rollout(NamedTuple):
    encodings: Float[Array, "batch nodes size"]  # In time order.
    kl: Float[Array, "batch slots"]  # Of the posterior from the prior. Zero for a sample of the prior.


def _draw(
    config: ModelConfig, noise: Vectors, given: list[Vectors], evidence: list[Vectors] | None
) -> tuple[Vectors, Array]:
    """A latent and its KL: from the posterior if there is evidence. For use in a compact module."""
    size, zeros = 2 * config.latent_size, jnp.zeros_like(noise)
    prior = Gaussian(zeros, zeros)
    if config.prior == "learned":
        prior = Gaussian.from_joined(mlp(config, size, "prior")(*given))
    if evidence is None:
        return prior.sample(noise), zeros[..., 0]
    posterior = Gaussian.from_joined(mlp(config, size, "posterior")(*evidence))
    return posterior.sample(noise), posterior.kl(prior).sum(-1)


class _TreeCell(nn.Module):
    """Makes the nodes of one layer, all at once, from their parents."""

    config: ModelConfig

    @nn.compact
    def __call__(
        self, parents: Vectors, states: Vectors | None, ends: Ends, noise: Noise, evidence: Vectors | None
    ) -> tuple[Vectors, Vectors | None, Array]:
        """`parents` and `states` hold all earlier nodes in time order. It returns the states with its own."""
        config, pair = self.config, [parents[:, :-1], parents[:, 1:]]
        z, kl = _draw(config, noise, pair, None if evidence is None else [*pair, evidence])
        context = jnp.repeat(ends.reshape(len(ends), 1, -1), z.shape[1], axis=1)
        if not config.lstm_layers:
            return jnp.tanh(mlp(config, config.encoding_size, "node")(*pair, z, context)), None, kl
        if states is None:
            initial = MLP(
                2 * lstm_state_size(config), _INITIAL_STATE_WIDTH, config.mlp_layers, name="initial"
            )
            states = initial(context, z).reshape(len(ends), 2, -1)
        merged = self._merge(states[:, :-1], states[:, 1:])
        new_states, nodes = LSTM(config, config.encoding_size, name="lstm")(merged, *pair, z, context)
        return nodes, interleave(states, new_states), kl

    def _merge(self, left: Vectors, right: Vectors) -> Vectors:
        if self.config.merge == "sum":
            return left + right
        count = 2 * self.config.lstm_layers if self.config.merge == "split_linear" else 1
        parts = zip(jnp.split(left, count, -1), jnp.split(right, count, -1), strict=True)
        return jnp.concatenate(
            [linear(a.shape[-1], f"merge{i}")(jnp.concatenate([a, b], -1)) for i, (a, b) in enumerate(parts)],
            -1,
        )


class TreePredictor(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(self, ends: Ends, noise: Noise, observed: Observed | None) -> Rollout:
        config, noises = self.config, TreeLayer.from_time_order(noise).layers
        cells = [
            _TreeCell(config, name=f"layer{i}") for i in range(len(noises) if config.untied_layers else 1)
        ]
        look = self._evidence(observed, len(noises)) if observed else lambda level, parents: None
        nodes, states, kls = ends, None, []
        for level, layer_noise in enumerate(noises):
            new, states, kl = cells[level % len(cells)](nodes, states, ends, layer_noise, look(level, nodes))
            nodes = interleave(nodes, new)
            kls.append(kl)
        return Rollout(nodes[:, 1:-1], TreeLayer.from_layers(kls).df)

    def _evidence(self, observed: Observed, levels: int) -> Callable[[int, Vectors], Vectors | None]:
        """A function from a level and its parents to what its nodes see of the true sequence."""
        config = self.config
        values = TemporalEncoder(config.encoding_size, config.mlp_width, name="evidence")(*observed)
        if not config.adaptive:
            bound = balanced(observed.real.sum(1) - 1, levels).layers
            return lambda level, parents: take(values, bound[level]["time"])
        keys = TemporalEncoder(_KEY_SIZE, config.mlp_width, name="keys")(*observed)
        query, sharpness = mlp(config, _KEY_SIZE, "query"), self.param("sharpness", nn.initializers.ones, ())

        def attend(level: int, parents: Vectors) -> Vectors:
            scores = query(parents[:, :-1], parents[:, 1:]) @ keys.mT * sharpness / _KEY_SIZE**0.5
            return nn.softmax(jnp.where(observed.real[:, None], scores, -jnp.inf)) @ values

        return attend


class _Step(nn.Module):
    config: ModelConfig

    @nn.compact
    def __call__(
        self,
        encoding: Vectors,
        state: Vectors,
        context: Vectors,
        noise: Vectors,
        evidence: Vectors | None = None,
    ) -> dict[str, Array]:
        config = self.config
        if config.predictor == "foresight":
            z, kl = mlp(config, config.encoding_size, "action")(noise), jnp.zeros_like(noise[:, 0])
        else:
            z, kl = _draw(config, noise, [encoding], None if evidence is None else [evidence])
        state, encoding = LSTM(config, config.encoding_size, name="lstm")(state, encoding, z, context)
        return {"encoding": encoding, "state": state, "kl": kl}


class SequentialPredictor(nn.Module):
    """Always runs on its own predictions. For foresight, the goal is zeroed and actions take z's place."""

    config: ModelConfig

    @nn.compact
    def __call__(self, ends: Ends, noise: Noise, observed: Observed | None) -> Rollout:
        config, inputs = self.config, {"noise": noise}
        if config.predictor == "foresight":
            ends, observed = ends.at[:, 1].set(0), None
        context = ends.reshape(len(ends), -1)
        if observed:
            inputs["evidence"] = self._read(observed.encodings, context)[:, 1:]
        first = {"encoding": ends[:, 0], "state": mlp(config, lstm_state_size(config), "initial")(context)}
        step = _pure(_Step(config, name="step"), **first, context=context, **_at_start(inputs))

        def cell(encoding: Vectors, state: Vectors, **others: Vectors) -> dict[str, Array]:
            return step(encoding, state, **others)

        outputs = unroll(cell, inputs, noise.shape[1], first, {"context": context})
        return Rollout(jnp.concatenate([ends[:, :1], outputs["encoding"]], 1), outputs["kl"])

    def _read(self, encodings: Vectors, context: Vectors) -> Vectors:
        config = self.config
        first = mlp(config, lstm_state_size(config), "reader_initial")(context)
        lstm = _pure(LSTM(config, config.encoding_size, name="reader"), first, encodings[:, 0], context)

        def cell(state: Vectors, encoding: Vectors) -> dict[str, Array]:
            return dict(zip(("state", "evidence"), lstm(state, encoding, context), strict=True))

        return unroll(cell, {"encoding": encodings}, encodings.shape[1], {"state": first})["evidence"]


def _at_start(inputs: dict[str, Array]) -> dict[str, Array]:
    return {name: values[:, 0] for name, values in inputs.items()}


def _pure(module: nn.Module, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """A submodule as a plain function, which `lax.scan` may call. The arguments serve to initialise it."""
    if module.is_initializing():
        module(*args, **kwargs)
    unbound, variables = module.unbind()
    return lambda *args, **kwargs: unbound.apply(variables, *args, **kwargs)
