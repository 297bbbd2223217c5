"""Sequence odometry: a network turns a run of frames from one camera into the motions between them."""

from jvo.lazy import lazy_exports

__all__ = ["SequencesConfig", "make_task"]
__getattr__ = lazy_exports(__name__, {"config": ["SequencesConfig"], "task": ["make_task"]})
