"""The report's pictures of predicted sequences."""

import numpy as np

from jvo.nn.tree_layers import TreeLayer
from jvo.report import film, page
from jvo.tasks.prediction.config import PredictionConfig
from jvo.tasks.prediction.data import to_bytes
from jvo.training.task import Batch, Outputs

_LEVELS_SHOWN = 5


def to_images(frames: np.ndarray) -> np.ndarray:
    """Bytes from the model's range of -1 to 1."""
    return to_bytes((frames + 1) / 2)


def draw_samples(config: PredictionConfig, batch: Batch, outputs: Outputs) -> dict[str, np.ndarray]:
    """`outputs` are those of `sampling.predict` on the batch."""
    true = _trimmed(batch["images" if config.mode == "image" else "states"], batch["end"])
    if config.mode == "state":
        predicted = _trimmed(outputs["frames"], outputs["end"])
        return {"True states and one sample of the prior": _plot_states(true, predicted)}
    predicted = _trimmed(to_images(outputs["frames"]), outputs["end"])
    rows = [row for a, b in zip(true, predicted, strict=True) for row in (film.strip(a), film.strip(b), [])]
    pictures = {
        "True sequences, each above one sample of the prior": film.grid(rows[:-1]),
        "The same in motion, with the truth above": film.animate([true, predicted]),
    }
    if config.model.predictor == "tree":
        caption = "The top levels of the first sample's tree, from the root down. Pruned nodes are faded"
        pictures[caption] = _tree_by_level(to_images(outputs["nodes"][0]), outputs["keep"][0])
    return pictures


def _trimmed(sequences: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    return [sequence[: end + 1] for sequence, end in zip(sequences, ends, strict=True)]


def _tree_by_level(nodes: np.ndarray, keep: np.ndarray) -> page.Picture:
    layers = TreeLayer.from_time_order(np.arange(len(nodes))[None]).layers[:_LEVELS_SHOWN]
    columns = np.sort(np.concatenate(layers, 1)[0])
    images = np.where(keep[:, None, None, None], nodes, 192 + nodes // 4)
    return film.grid([[images[node] if node in layer else None for node in columns] for layer in layers])


def _plot_states(true: list[np.ndarray], predicted: list[np.ndarray]) -> page.Picture:
    """The first two values against each other, or a lone one against time."""
    figure = page.new_figure(10, 2.8)
    for place, pair in enumerate(zip(true, predicted, strict=True), 1):
        axes = figure.add_subplot(1, len(true), place)
        for states, label in zip(pair, ("true", "predicted"), strict=True):
            axes.plot(*states.T[:2], ".-", label=label)
    figure.axes[0].legend()
    return page.rasterise(figure)
