"""Time between frames, counted in frame periods, so that stamps may be seconds or frame numbers."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from jvo.geometry.linalg import Scalar
from jvo.tracking.arrays import masked_median

_REMEMBERED = 9
_JITTER = 0.25  # In periods. A stamp is often the time of arrival, which wavers more than the exposure's.


class Clock(NamedTuple):
    time_steps: Float[Array, " recent"]  # The newest first, and 0 for none.
    elapsed: Scalar  # The periods from the frame before to this one: over 1 where frames were dropped.

    @classmethod
    def unknown(cls) -> Self:
        return cls(jnp.zeros(_REMEMBERED), jnp.ones(()))

    @property
    def period(self) -> Scalar:
        """The usual time step, or 0 while there has been none. Of two, it is the shorter."""
        return -masked_median(-self.time_steps, self.time_steps > 0, 0.0)

    def advanced(self, time_step: Scalar | None) -> "Clock":
        """At the next frame. A step that is not given, or not positive, is one period."""
        if time_step is None:
            return self._replace(elapsed=jnp.ones(()))
        given = time_step > 0
        steps = jnp.where(given, jnp.roll(self.time_steps, 1).at[0].set(time_step), self.time_steps)
        clock = self._replace(time_steps=steps)
        periods = jnp.where(given, time_step / jnp.where(given, clock.period, 1), 1)
        whole = jnp.maximum(jnp.round(periods), 1)
        return clock._replace(elapsed=jnp.where(jnp.abs(periods - whole) < _JITTER, whole, periods))
