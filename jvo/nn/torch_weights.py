"""Reads PyTorch's weights, as tensors and nothing else, into the trees of Flax's models."""

import fnmatch
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jvo.errors import UserError, import_extra
from jvo.tree import leaves_by_path

Tensors = Mapping[str, np.ndarray]
_Tree = TypeVar("_Tree")
_WRAPPERS = ("state_dict", "model_state_dict", "model")
_NAMES_SHOWN = 6
_LEAF_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


class Source(NamedTuple):
    """A leaf that is not one tensor in PyTorch's usual layout: `combine(*tensors)` makes it from `keys`."""

    keys: tuple[str, ...]
    combine: Callable[..., np.ndarray]


def load_tensors(path: Path) -> dict[str, np.ndarray]:
    """A safetensors file or a saved `state_dict`, without the `module.` of a distributed run."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. Give a PyTorch checkpoint or a .safetensors file.")
    stored = _read_safetensors(path) if path.suffix.lower() == ".safetensors" else _read_state_dict(path)
    return {key.removeprefix("module."): value for key, value in stored.items()}


def to_flax_layout(tensor: np.ndarray) -> np.ndarray:
    """A kernel from (out, in, *window) to (*window, in, out)."""
    return tensor.transpose(*range(2, tensor.ndim), 1, 0) if tensor.ndim > 1 else tensor


def torch_key(path: str) -> str:
    """PyTorch's key for a Flax path whose layers have PyTorch's names, with _ for its dots."""
    layers, _, leaf = path.rpartition("/")
    return f"{layers.replace('/', '.').replace('_', '.')}.{_LEAF_NAMES[leaf]}"


def convert(
    tensors: Tensors, template: _Tree, source_of: Callable[[str], str | Source], *, unused: Iterable[str] = ()
) -> _Tree:
    """Fills `template`, whose leaves need only shapes. `source_of` gives the key for each leaf's path.

    Every tensor must be used, or match a pattern in `unused`. The error names each key that does not fit.
    """
    leaves, used, missing, misshapen = [], set[str](), [], []
    for path, leaf in leaves_by_path(template).items():
        keys, combine = found if isinstance(found := source_of(path), Source) else ((found,), to_flax_layout)
        used.update(keys)
        missing += (absent := [key for key in keys if key not in tensors])
        if absent:
            continue
        try:
            value = np.asarray(combine(*(tensors[key] for key in keys)), leaf.dtype)
        except (ValueError, IndexError):
            value = None
        if value is None or value.shape != leaf.shape:
            needed = _torch_shape(leaf.shape) if combine is to_flax_layout else f"{path} of {leaf.shape}"
            misshapen.append(f"{keys[0]} is {tensors[keys[0]].shape}, for {needed}")
        leaves.append(value)
    patterns = ["*num_batches_tracked", *unused]
    extra = [k for k in tensors if k not in used and not any(fnmatch.fnmatchcase(k, p) for p in patterns)]
    problems = {"Missing": list(dict.fromkeys(missing)), "Left over": extra, "Of the wrong shape": misshapen}
    if listed := [f"{kind}: {_some(names)}." for kind, names in problems.items() if names]:
        raise UserError(
            f"the weights do not fit the model. {' '.join(listed)} Use the config they were made with."
        )
    return jax.tree.unflatten(jax.tree.structure(template), leaves)


def _read_safetensors(path: Path) -> dict[str, np.ndarray]:
    safetensors = import_extra("safetensors.numpy", "hub")
    try:
        return safetensors.load_file(path)
    except Exception as error:  # Its own error class, and NumPy's for an unknown type.
        raise UserError(f"{path}: is not a whole safetensors file ({error}). Download it again.") from error


def _read_state_dict(path: Path) -> dict[str, np.ndarray]:
    torch = import_extra("torch", "torch")
    try:
        stored: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged file can raise nearly anything.
        raise UserError(
            f"{path}: is damaged, or holds Python objects, which jvo never loads. "
            "Save the weights alone, with torch.save(model.state_dict(), path)."
        ) from error
    if isinstance(stored, Mapping):
        stored = next((stored[name] for name in _WRAPPERS if isinstance(stored.get(name), Mapping)), stored)
    if not isinstance(stored, Mapping) or not all(torch.is_tensor(value) for value in stored.values()):
        raise UserError(f"{path}: is not a state_dict. Save one with torch.save(model.state_dict(), path).")
    return {str(key): value.detach().float().numpy() for key, value in stored.items()}


def _torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[-1], shape[-2], *shape[:-2]) if len(shape) > 1 else shape


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
