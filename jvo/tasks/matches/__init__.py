"""Learning through the solver: corrections and uncertainties for the tracker's matches."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.matches.config import LossConfig, MatchesConfig
    from jvo.tasks.matches.task import make_task
    from jvo.tasks.matches.weights import load_weights

__all__ = ["LossConfig", "MatchesConfig", "load_weights", "make_task"]
__getattr__ = lazy_exports(
    __name__, {"config": ["LossConfig", "MatchesConfig"], "task": ["make_task"], "weights": ["load_weights"]}
)
