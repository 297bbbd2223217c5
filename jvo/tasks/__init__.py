"""The research systems that share the trainer, and the way from a config file or a run folder to one."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.tasks.loading import load_experiment, load_run
    from jvo.tasks.priors import motion_prior

__all__ = ["load_experiment", "load_run", "motion_prior"]
__getattr__ = lazy_exports(__name__, {"loading": ["load_experiment", "load_run"], "priors": ["motion_prior"]})
