"""The ways to start from earlier weights."""

from pathlib import Path

from jvo.nn.pretrained import load_backbone
from jvo.tasks.watershed.config import ModelConfig
from jvo.training.storage import checkpoints
from jvo.training.task import ModelState, Params
from jvo.tree import leaves_by_path


def load_pretrained(config: ModelConfig, params: Params, state: ModelState) -> tuple[Params, ModelState]:
    if config.start_from:
        return _from_run(config.start_from, config.take, params, state)
    if not config.pretrained:
        return params, state
    variables = {"params": params["backbone"], "batch_stats": state["batch_stats"]["backbone"]}
    unused = [f"layer{stage}.*" for stage in range(config.stages + 1, 5)]
    loaded = load_backbone(config.pretrained, variables, unused)
    return params | {"backbone": loaded["params"]}, state | {
        "batch_stats": {"backbone": loaded["batch_stats"]}
    }


def _from_run(run: Path, take: str, params: Params, state: ModelState) -> tuple[Params, ModelState]:
    """The backbone; with the decoders; or with every head that the run has but the class head."""
    earlier, earlier_state = checkpoints.load_best(run)

    def source_of(name: str) -> str | None:
        if name.startswith("decoder") and take != "backbone":
            return name if name in earlier else "decoder"  # A shared decoder starts each separate one.
        if name.startswith("head_"):
            return name if take == "detector" and name in earlier and "classes" not in name else None
        return name if name == "backbone" or (name == "help" and name in earlier) else None

    sources = {name: source for name in params if (source := source_of(name))}
    stored = {name: earlier.get(source, {}) for name, source in sources.items()}
    stored["batch_stats"] = earlier_state.get("batch_stats", {})
    wanted = {name: params[name] for name in sources} | {"batch_stats": state.get("batch_stats", {})}
    taken = checkpoints.arrange_like(leaves_by_path(stored), wanted, run)
    statistics = taken.pop("batch_stats")
    return params | taken, state | ({"batch_stats": statistics} if statistics else {})
