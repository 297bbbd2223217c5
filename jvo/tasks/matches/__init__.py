"""Learning through the solver: corrections and uncertainties for the tracker's matches."""

from jvo.lazy import lazy_exports

__all__ = ["MatchesConfig", "load_weights", "make_task"]
__getattr__ = lazy_exports(
    __name__, {"config": ["MatchesConfig"], "task": ["make_task"], "weights": ["load_weights"]}
)
