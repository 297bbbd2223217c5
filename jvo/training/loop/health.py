"""Signs that a run is going wrong: warnings while it can go on, and the evidence when it cannot."""

import collections
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from jvo.errors import JvoError
from jvo.support.files import make_output_folder, write_atomically
from jvo.training.storage.run_folder import unused_path
from jvo.training.update.optimizer import is_under
from jvo.tree import leaves_by_path

_WINDOW_STEPS = 100
_SETTLING_STEPS = 20  # A layer that starts at zero keeps the gradient from those before it, but not for long.
_SPIKE_RANGES = 5


class DivergedError(JvoError):
    """A loss, gradient or weight is not finite."""


class Watch:
    """Follows the steps of one phase. With no `paths` of parameters, it does not mind their gradients."""

    def __init__(self, paths: Sequence[str], resting: Sequence[str] = ()) -> None:
        self._losses: collections.deque[float] = collections.deque(maxlen=_WINDOW_STEPS)
        self._paths, self._idle = paths, np.array([not is_under(path, resting) for path in paths], bool)

    def warnings(self, loss: float, gradient_norms: Float[np.ndarray, " parameters"]) -> Iterator[str]:
        if len(self._losses) >= _SETTLING_STEPS:
            low, high = min(self._losses), max(self._losses)
            # Against the range and not a multiple, because a likelihood may be negative or cross zero.
            if loss - high > max(_SPIKE_RANGES * (high - low), abs(high)):
                yield (
                    f"the loss jumped to {loss:.4g}, from between {low:.4g} and {high:.4g} in the last "
                    f"{len(self._losses)} steps. Look at this step's data, or set train.optimizer.clip_norm."
                )
        self._losses.append(loss)
        if self._paths and len(self._losses) <= _SETTLING_STEPS:
            self._idle &= gradient_norms == 0
            if len(self._losses) == _SETTLING_STEPS and self._idle.any():
                first, *others = (self._paths[place] for place in np.flatnonzero(self._idle).tolist())
                more = f" and {len(others)} more" if others else ""
                yield (
                    f"no gradient has reached {first}{more} in {_SETTLING_STEPS} steps. If that is meant, "
                    "name them in train.frozen."
                )


def bad_term(scalars: Mapping[str, float]) -> str | None:
    """What to blame for a loss that is not finite."""
    if math.isfinite(scalars["loss"]):
        return None
    terms = [name for name, value in scalars.items() if not math.isfinite(value)]
    term = next((name for name in terms if name != "loss" and not name.startswith("gradient_norm")), None)
    return f"the loss term {term}" if term else "the loss"


def write_evidence(run: Path, trees: Mapping[str, Any], culprits: Sequence[str]) -> Path:
    """A new folder in the run, with an .npz file of each tree's arrays by path, and what was not finite."""
    make_output_folder(folder := unused_path(run, "diverged"))
    for name, tree in trees.items():
        arrays = {path or name: np.asarray(leaf) for path, leaf in leaves_by_path(tree).items()}
        np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
        write_atomically(folder / f"{name}.npz", buffer.getvalue())
    write_atomically(folder / "not-finite.txt", "".join(f"{culprit}\n" for culprit in culprits))
    return folder
