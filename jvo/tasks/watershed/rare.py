"""Against class imbalance: patches around symbols, drawn with every class equally likely."""

from collections.abc import Callable, Sequence

import numpy as np

from jvo.tasks.watershed import views
from jvo.tasks.watershed.config import RareConfig
from jvo.tasks.watershed.pages import Objects, Scene, join

_EACH_CLASS = 64  # So few that the patches stay in memory, where their pages would not.


def choose_symbols(pages: Sequence[Objects]) -> list[np.ndarray]:
    """For each class that occurs, rows of (page, object), spread evenly over its objects."""
    classes = np.concatenate([objects.classes for objects in pages])
    starts, symbols = np.cumsum([0, *(len(objects.classes) for objects in pages)]), []
    for kind in np.unique(classes):
        found = np.flatnonzero(classes == kind)
        found = found[np.linspace(0, len(found) - 1, min(len(found), _EACH_CLASS)).astype(int)]
        page = np.searchsorted(starts, found, "right") - 1
        symbols.append(np.stack([page, found - starts[page]], 1))
    return symbols


def patch_grid(
    config: RareConfig,
    rows: int,
    symbols: Sequence[np.ndarray],
    patch_of: Callable[[int, int], Scene],
    rng: np.random.Generator,
) -> Scene:
    """A symbol's neighbours in its patch keep their labels, or they would be learnt as background."""
    (width, height), columns = config.patch, config.grid[0]
    patches = [
        patch_of(*rng.choice(symbols[k]).tolist()) for k in rng.integers(len(symbols), size=rows * columns)
    ]
    cells = np.stack([views.pad(patch.image, config.patch) for patch in patches])
    image = cells.reshape(rows, columns, height, width, -1).swapaxes(1, 2)
    objects = [
        patch.objects.moved(shift=(place % columns * width, place // columns * height))
        for place, patch in enumerate(patches)
    ]
    return Scene(image.reshape(rows * height, columns * width, -1), join(objects))


def stack(upper: Scene, lower: Scene) -> Scene:
    width = max(upper.image.shape[1], lower.image.shape[1])
    image = np.concatenate([views.pad(scene.image, (width, len(scene.image))) for scene in (upper, lower)])
    return Scene(image, join([upper.objects, lower.objects.moved(shift=(0, len(upper.image)))]))
