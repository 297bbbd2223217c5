"""Training in phases: each weighs its own terms of the loss, and has an optimiser state of its own."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float, Int

from jvo.errors import UserError, suggest
from jvo.training.config import PhaseConfig
from jvo.training.task import Phase

_LEAST_MEAN = 1e-6


class PhasedState(NamedTuple):
    """What stands in the place of the optimiser's state. Phases with the same terms share their entries."""

    optimizers: dict[str, optax.OptState]
    histories: dict[str, Float[Array, "steps terms"]]  # The latest values of the terms, oldest first.


def make_phases(configs: Iterable[PhaseConfig]) -> list[Phase]:
    """One for each config. A phase that recurs is the same object, so that its step compiles once."""
    phases: list[Phase] = []
    for config in configs:
        terms = tuple(sorted(config.terms))
        factors = tuple(config.terms[name] for name in terms)
        new = Phase(terms or None, config.options, factors, config.running_mean)
        phases.append(next((old for old in phases if vars(old) == vars(new)), new))
    return phases


def check_names(phases: Iterable[Phase], terms: Iterable[str], options: Iterable[str]) -> None:
    known = {"term": list(terms), "option": list(options)}
    for place, phase in enumerate(phases):
        for kind, names in (("term", phase.terms or ()), ("option", phase.options)):
            if unknown := [name for name in names if name not in known[kind]]:
                advice = suggest(unknown[0], known[kind]) if known[kind] else f"It has no {kind}s."
                raise UserError(f"train.phases[{place}]: the task has no {kind} '{unknown[0]}'. {advice}")


def init_state(phases: Iterable[Phase], optimizer: optax.GradientTransformation, weights: Any) -> Any:
    if not (phases := list(phases)):
        return optimizer.init(weights)
    return PhasedState(
        {_optimizer_name(phase): optimizer.init(weights) for phase in phases},
        {_history_name(p): jnp.ones((p.running_mean, len(p.factors))) for p in phases if p.running_mean},
    )


def phase_scalars(
    phase: Phase, state: Any, loss: Float[Array, " b"], terms: Mapping[str, Float[Array, " b"]]
) -> dict[str, Float[Array, " b"]]:
    """The phase's "loss", and the terms to log. The others go unused, so XLA never computes them."""
    if phase.terms is None:
        return {**terms, "loss": loss}
    factors = jnp.array(phase.factors)
    if phase.running_mean:
        factors /= jnp.maximum(abs(state.histories[_history_name(phase)]).mean(0), _LEAST_MEAN)
    total: Any = sum(factor * terms[name] for factor, name in zip(factors, phase.terms, strict=True))
    logged = {name: x for name, x in terms.items() if {name, name.partition("/")[0]} & {*phase.terms}}
    return {**logged, "loss": total}


def optimizer_state(phase: Phase, state: Any, step: Int[Array, ""]) -> optax.OptState:
    """The phase's own state, with the learning rate's schedule set to the counter that all phases share."""
    if not isinstance(state, PhasedState):
        return state

    def is_schedule(node: Any) -> bool:
        return isinstance(node, optax.ScaleByScheduleState)

    own = state.optimizers[_optimizer_name(phase)]
    return jax.tree.map(lambda x: x._replace(count=step) if is_schedule(x) else x, own, is_leaf=is_schedule)


def without_resting(phase: Phase, updates: dict[str, Array], grads: dict[str, Array]) -> dict[str, Array]:
    """A parameter that the phase's terms do not reach stays put. Weight decay alone would wear it away."""
    if phase.terms is None:
        return updates
    return {path: jnp.where(grads[path].any(), update, 0) for path, update in updates.items()}


def after_update(phase: Phase, state: Any, own: optax.OptState, scalars: Mapping[str, Array]) -> Any:
    if not isinstance(state, PhasedState):
        return own
    histories = dict(state.histories)
    if phase.running_mean and phase.terms:
        name, latest = _history_name(phase), jnp.stack([scalars[term] for term in phase.terms])
        histories[name] = jnp.concatenate([histories[name][1:], latest[None]])
    return PhasedState({**state.optimizers, _optimizer_name(phase): own}, histories)


def _optimizer_name(phase: Phase) -> str:
    return "+".join(phase.terms or ["loss"])


def _history_name(phase: Phase) -> str:
    return f"{_optimizer_name(phase)} over {phase.running_mean}"
