"""The map: loops, relocalisation and the global adjustment, on the host. `jvo.slam.Slam` builds one."""

from typing import TYPE_CHECKING

from jvo.support.lazy import lazy_exports

if TYPE_CHECKING:
    from jvo.mapping.config import MappingConfig
    from jvo.mapping.map import Map
    from jvo.mapping.relocalisation import Locator
    from jvo.mapping.storage import load_map, save_map

__all__ = ["Locator", "Map", "MappingConfig", "load_map", "save_map"]

__getattr__ = lazy_exports(
    __name__,
    {
        "config": ["MappingConfig"],
        "map": ["Map"],
        "relocalisation": ["Locator"],
        "storage": ["load_map", "save_map"],
    },
)
