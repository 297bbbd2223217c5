"""Joins tracking and mapping, for a live source or a recording, and writes the result folder."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.slam.config import SlamConfig
    from jvo.slam.system import MapEstimate, Slam

__all__ = ["MapEstimate", "Slam", "SlamConfig"]

__getattr__ = lazy_exports(__name__, {"config": ["SlamConfig"], "system": ["MapEstimate", "Slam"]})
