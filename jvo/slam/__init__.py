"""Joins tracking and mapping, for a live source or a recording, and writes the result folder."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.slam.calibration import Calibration, calibrate
    from jvo.slam.config import SlamConfig
    from jvo.slam.system import MapEstimate, Slam

__all__ = ["Calibration", "MapEstimate", "Slam", "SlamConfig", "calibrate"]

__getattr__ = lazy_exports(
    __name__,
    {
        "calibration": ["Calibration", "calibrate"],
        "config": ["SlamConfig"],
        "system": ["MapEstimate", "Slam"],
    },
)
