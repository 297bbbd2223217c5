"""The task's pure functions: the first weights, the loss and the prediction.

Besides any `batch_stats`, the model state holds the skeleton, so that prediction needs no labels.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jvo.errors import UserError
from jvo.tasks.keypoints import losses, targets
from jvo.tasks.keypoints.colours import recolour
from jvo.tasks.keypoints.config import KeypointsConfig, ModelConfig
from jvo.tasks.keypoints.detector import Detector, propose
from jvo.tasks.keypoints.model import MaskNet, Pyramid, Stages
from jvo.tasks.keypoints.refiner import Refiner, cut_patches
from jvo.tasks.keypoints.skeleton import Skeleton, to_bytes
from jvo.tasks.keypoints.views import MEAN, STD
from jvo.training.task import Aux, Batch, Context, ModelState, Outputs, Params

_HEATMAP_NETWORKS = {"pyramid": Pyramid, "stages": Stages, "mask": MaskNet}


def limb_channels(config: ModelConfig, skeleton: Skeleton) -> int:
    each = {"none": 0, "scalar": 1, "vector": 2}[config.limbs]
    return each * len(skeleton.limbs) if config.network in ("pyramid", "stages") else 0


def init(config: ModelConfig, skeleton: Skeleton, key: Array, batch: Batch) -> tuple[Params, ModelState]:
    model, arguments, _ = _prepare(config, skeleton, batch)
    variables = dict(model.init(key, *arguments, False))
    return variables.pop("params"), variables | {"skeleton": jnp.asarray(to_bytes(skeleton))}


def loss(
    config: KeypointsConfig,
    skeleton: Skeleton,
    params: Params,
    state: ModelState,
    batch: Batch,
    context: Context,
) -> tuple[Float[Array, " b"], Aux]:
    if state["skeleton"].shape != to_bytes(skeleton).shape:
        raise UserError("these labels have another skeleton than the run. Give labels of the same kind.")
    points, kind = batch["points"], config.model.network
    if context.training:
        batch = {**batch, "image": recolour(context.keys, batch["image"], context.step, config.augment)}
    if kind == "refiner":
        noise = jax.vmap(lambda key: jax.random.uniform(key, points.shape[1:], minval=-1))(context.keys)
        batch = {**batch, "points": points + config.model.patch_jitter * noise}
    model, arguments, origins = _prepare(config.model, skeleton, batch, context.dtype)
    variables, rngs = _variables(params, state), {"dropout": context.key}
    outputs, changed = model.apply(
        variables, *arguments, context.training, rngs=rngs, mutable=["batch_stats"]
    )
    if kind == "refiner":
        target = targets.heatmaps(points - origins, config.model.patch, 1, config.loss.sigma)
        mask = losses.supervised(config.loss, batch)
        terms = {"heat_patch": losses.map_loss(outputs, target, mask, function=config.loss.function)}
    elif kind == "detector":
        terms = losses.detector_terms(config, outputs, batch)
    else:
        terms = losses.heatmap_terms(config, skeleton, outputs, batch)
    kept = {name: value for name, value in changed.items() if name in state}
    return jnp.stack(list(terms.values())).sum(0), Aux(state | kept, terms)


def predict(
    config: ModelConfig, skeleton: Skeleton, params: Params, state: ModelState, batch: Batch
) -> Outputs:
    """All networks take `image`. The detector also takes `category`, and the refiner rough `points`."""
    model, arguments, origins = _prepare(config, skeleton, batch)
    outputs = model.apply(_variables(params, state), *arguments, False)
    if config.network == "refiner":
        return {"heatmaps": outputs, "origins": origins}
    if config.network == "detector":
        return dict(zip(("boxes", "scores"), propose(outputs, batch["image"].shape[1]), strict=True))
    last = outputs[-1]
    return {"heatmaps": last.heatmaps} | ({} if last.limbs is None else {"limbs": last.limbs})


def _prepare(
    config: ModelConfig, skeleton: Skeleton, batch: Batch, dtype: DTypeLike = jnp.float32
) -> tuple[Any, tuple[Array, ...], Array | None]:
    """The model, its inputs and, for the refiner, the places of the patches."""
    images = ((jnp.asarray(batch["image"]) / 255 - MEAN) / STD).astype(dtype)
    if config.network == "refiner":
        patches, origins = cut_patches(images, batch["points"], config.patch)
        return Refiner(config), (patches,), origins
    if config.network == "detector":
        classes = skeleton.box_classes
        return (
            Detector(config, int(classes.max()) + 1),
            (images, jnp.asarray(classes)[batch["category"]]),
            None,
        )
    counts = len(skeleton.landmarks), limb_channels(config, skeleton), len(skeleton.categories)
    return _HEATMAP_NETWORKS[config.network](config, *counts), (images,), None


def _variables(params: Params, state: ModelState) -> dict[str, Any]:
    return {"params": params, "batch_stats": state.get("batch_stats", {})}
