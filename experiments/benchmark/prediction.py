"""Tree prediction and hierarchical planning, from one start and goal, with the shipped trees.

The target is for the paper's model in 9 rooms. A prediction encodes both ends, draws a length, samples the
prior and decodes every node. A plan is a search of 25 rollouts, and ends with the chosen encodings. Both
sides have the same random weights, draw their own noise, and bring the result to the host, in float32.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.benchmark.harness import Contender, Options, Row, Work
from experiments.benchmark.torch_modes import Mode, in_every_mode

SMALL = [
    "task={length: 12, image_size: 16}",
    "task.model={conv_width: 2, encoding_size: 4, latent_size: 2, lstm_width: 4}",
    "task.model={mlp_width: 32, mlp_layers: 1}",
]


def shipped_model(name: str, overrides: Sequence[str] = ()) -> tuple[Any, Any, np.ndarray]:
    """A predictor, its task's config, and a batch of one start and goal."""
    from jvo.config.schema import build
    from jvo.tasks import load_experiment
    from jvo.tasks.prediction import PredictionConfig
    from tests.tasks.random_weights import random_predictor

    path = f"configs/prediction/{name}.yaml"
    config = build(
        PredictionConfig, load_experiment(path, overrides)[0].config, key="task", elsewhere=["name"]
    )
    frame = (config.image_size, config.image_size, 3 if config.maze.view == "around" else 1)
    batch = {
        "images": np.zeros((1, config.length, *frame), np.uint8),
        "pad_mask": np.ones((1, config.length), bool),
        "end": np.int32([config.length - 1]),
    }
    ends = np.random.default_rng(0).uniform(-1, 1, (1, 2, *frame)).astype(np.float32)
    return random_predictor(path, overrides, batch), config, ends


def flat_weights(predictor: Any) -> dict[str, np.ndarray]:
    from jvo.tree import leaves_by_path

    trees = predictor.params, predictor.model_state.get("batch_stats", {})
    return {path: np.asarray(x) for tree in trees for path, x in leaves_by_path(tree).items()}


def _write(name: str, options: Options) -> None:
    """For the baselines, whose processes hold no JAX."""
    predictor, config, ends = shipped_model(name, SMALL * options.small)
    np.savez(options.scratch / "weights.npz", **flat_weights(predictor))
    np.save(options.scratch / "ends.npy", ends)
    sizes = [config.length, config.model.latent_size, config.planning.layer_candidates]
    (options.scratch / "sizes.json").write_text(json.dumps([*sizes, config.planning.segment_candidates]))


def jvo_prediction(name: str, options: Options, overrides: Sequence[str] = ()) -> Work:
    predictor, _, ends = shipped_model(name, [*SMALL * options.small, *overrides])
    return Work(lambda: predictor({"ends": ends}), 1)


def jvo_plan(name: str, options: Options, overrides: Sequence[str] = ()) -> Work:
    import jax

    from jvo.tasks.prediction.planning import make_plan

    predictor, config, ends = shipped_model(name, [*SMALL * options.small, *overrides])
    plan, key = jax.jit(functools.partial(make_plan, config, "hierarchical")), jax.random.key(0)
    weights = predictor.task.for_inference(*predictor.local_weights())  # As `jvo predict` has them.
    return Work(lambda: jax.device_get(plan(*weights, ends[0], key)), 1)


def torch_work(planning: bool, mode: Mode, options: Options) -> Work:
    import torch

    from experiments.benchmark.prediction_torch import Tree

    model = mode.place(Tree(np.load(options.scratch / "weights.npz")))
    images = torch.tensor(np.load(options.scratch / "ends.npy")[0]).permute(0, 3, 1, 2).contiguous()
    length, latent, layer_candidates, segment_candidates = json.loads(
        (options.scratch / "sizes.json").read_text()
    )
    if mode.compiled:
        model.compile_parts()
    run, nodes = model.plan if planning else model.predict, 2 ** length.bit_length() - 1

    def normal(*shape: int) -> Any:
        return torch.randn(*shape, latent, device=mode.device)

    def call() -> object:
        with torch.inference_mode(), mode.precision(options._replace(precision="float32")):
            gumbel = -torch.empty(1, length, device=mode.device).exponential_().log()
            if planning:
                layers = [normal(count, 2**layer) for layer, count in enumerate(layer_candidates)]
                draws = [layers, normal(segment_candidates, nodes)]
            else:
                draws = [normal(1, nodes)]
            return [x.cpu() for x in run(mode.place(images), gumbel, *draws)]

    return Work(call, 1)


def _rows(name: str, suffix: str, target: float | None) -> dict[str, Row]:
    kinds = [
        ("tree", "Tree prediction", "sequences", jvo_prediction),
        ("planning", "Hierarchical planning", "plans", jvo_plan),
    ]
    return {
        key + suffix: Row(
            f"{title}, {name}.yaml",
            unit,
            target,
            functools.partial(ours, name),
            in_every_mode(functools.partial(torch_work, ours is jvo_plan)),
            functools.partial(_write, name),
        )
        for key, title, unit, ours in kinds
    }


def _at_two_lengths(ours: Any) -> tuple[Contender, Contender]:
    short, long = (functools.partial(ours, "9-rooms", overrides=[f"task.length={n}"]) for n in (100, 1000))
    return short, long


ROWS = _rows("9-rooms", "", 2.0) | _rows("25-rooms", "-25-rooms", None) | _rows("maze", "-maze", None)
# A tree is the smallest that holds the sequence, so ten times the frames are 8.06 times the nodes.
SCALING: dict[str, tuple[Contender, Contender]] = {
    "Tree prediction: 100 frames (127 nodes), and 1,000 (1,023)": _at_two_lengths(jvo_prediction),
    "Hierarchical planning: 100 frames (127 nodes), and 1,000 (1,023)": _at_two_lengths(jvo_plan),
}
