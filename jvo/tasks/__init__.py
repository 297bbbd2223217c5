"""The research systems that share the trainer, and the way from a config file or a run folder to one."""

from jvo.lazy import lazy_exports

__all__ = ["load_experiment", "load_run"]
__getattr__ = lazy_exports(__name__, {"loading": ["load_experiment", "load_run"]})
