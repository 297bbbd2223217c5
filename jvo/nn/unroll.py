"""Runs a recurrent cell over time, with its inputs and outputs matched by name."""

import inspect
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

Named = Mapping[str, Any]  # Pytrees of arrays by name.


def unroll(
    cell: Callable[..., Named],
    inputs: Named,
    length: int,
    initial_inputs: Named | None = None,
    static_inputs: Named | None = None,
    initial_seq_inputs: Named | None = None,
) -> dict[str, Any]:
    """The outputs of `length` calls of the pure `cell`, stacked on axis 1.

    At step t the cell gets `x[:, t]` of `inputs`, the `static_inputs`, and those of its last outputs that are
    named like its parameters (at step 0, the `initial_inputs`). Each of `initial_seq_inputs` overrides these
    with `x[:, t]` for as long as it lasts, which is teacher forcing followed by a free run.
    """
    carry, static, forced = (dict(x or {}) for x in (initial_inputs, static_inputs, initial_seq_inputs))
    for first, second in itertools.combinations([inputs, carry, static], 2):
        _refuse(first.keys() & second.keys(), "given as more than one of sliced, initial and static inputs")
    _refuse({name for name in inputs if _steps(inputs[name]) < length}, f"shorter than {length} steps")
    if length < 1:
        raise ValueError(f"cannot unroll {length} steps")
    parameters = inspect.signature(cell).parameters

    def step(carry: dict[str, Any], sliced: Named) -> tuple[dict[str, Any], Named]:
        outputs = dict(cell(**{**static, **carry, **sliced}))
        _refuse(carry.keys() - outputs.keys(), "given an initial value, but not an output of the cell")
        _refuse(outputs.keys() & {*inputs, *static}, "both an output and a sliced or static input")
        return {name: x for name, x in outputs.items() if name in parameters}, outputs

    def between(start: int, stop: int) -> Named:
        lasting = {name: x for name, x in forced.items() if _steps(x) >= stop}
        return jax.tree.map(lambda x: jnp.swapaxes(x[:, start:stop], 0, 1), {**inputs, **lasting})

    # A scan needs the same arguments at each of its steps, so a new one starts wherever they change.
    parts, start, opening = [], 0, jax.tree.map(lambda x: x[0], between(0, 1))
    if _outline(jax.eval_shape(step, carry, opening)[0]) != _outline(carry):
        carry, outputs = step(carry, opening)
        parts, start = [jax.tree.map(lambda x: jnp.asarray(x)[None], outputs)], 1
    ends = {min(max(_steps(x), start), length) for x in forced.values()}
    for begin, end in itertools.pairwise(sorted({start, length, *ends})):
        carry, outputs = jax.lax.scan(step, carry, between(begin, end), end - begin)
        parts.append(outputs)
    return jax.tree.map(lambda *pieces: jnp.swapaxes(jnp.concatenate(pieces), 0, 1), *parts)


def _steps(tree: Any) -> int:
    return min(leaf.shape[1] for leaf in jax.tree.leaves(tree))


def _outline(tree: Any) -> Any:
    return jax.tree.structure(tree), [(jnp.shape(x), jnp.result_type(x)) for x in jax.tree.leaves(tree)]


def _refuse(names: set[str], problem: str) -> None:
    if names:
        raise ValueError(f"{', '.join(sorted(names))}: {problem}")
