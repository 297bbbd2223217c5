"""Turns a function that loads one example into a tf.data stream of batches."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Generator, Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from jvo.data.cursor import Cursor
from jvo.errors import UserError

if TYPE_CHECKING:
    import tensorflow

Example = Any  # A pytree of NumPy arrays.
_PARALLEL_BATCHES = min(8, os.cpu_count() or 1)
# TensorFlow turns an exception in a loader into text, so a message for the user travels in a marked form.
_MARKED_MESSAGE = re.compile(r"jvo-user-error:([0-9a-f]+)")


def batches(
    load: Callable[[int, np.random.Generator], Example], size: int, cursor: Cursor
) -> "tensorflow.data.Dataset":
    """The stream at `cursor` over examples 0 to `size - 1`, in a new order each epoch if it shuffles.

    `load(index, rng)` runs on several threads. Its `rng` depends on the seed and the place in the stream
    alone, so the stream is the same for any number of threads, hosts or interruptions.
    """
    tf = import_tensorflow()
    leaves, structure = jax.tree.flatten(load(0, np.random.default_rng(0)))

    def load_batch(indices: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
        rngs = (np.random.default_rng([cursor.seed, position]) for position in positions)
        try:
            examples = [jax.tree.leaves(load(int(i), rng)) for i, rng in zip(indices, rngs, strict=True)]
        except UserError as error:
            raise RuntimeError(f"jvo-user-error:{os.fsencode(str(error)).hex()}") from None
        return [np.stack(column) for column in zip(*examples, strict=True)]

    def shuffled(position: Any) -> Any:
        seed = tf.stack([tf.constant(cursor.seed, tf.int64), position // size])
        return tf.random.experimental.index_shuffle(position % size, seed, tf.constant(size - 1, tf.int64))

    def read(batch: Any) -> Example:
        positions = batch * cursor.batch_size + cursor.positions(0)
        indices = tf.map_fn(shuffled, positions) if cursor.shuffle else positions % size
        columns = tf.numpy_function(load_batch, [indices, positions], [np.asarray(x).dtype for x in leaves])
        shapes = [(*positions.shape, *np.shape(leaf)) for leaf in leaves]
        return jax.tree.unflatten(structure, map(tf.ensure_shape, tf.nest.flatten(columns), shapes))

    read = tf.autograph.experimental.do_not_convert(read)
    numbers = tf.data.Dataset.counter(cursor.first_batch)
    return numbers.map(read, num_parallel_calls=_PARALLEL_BATCHES, deterministic=True)


def as_numpy(dataset: Iterable[Example]) -> Generator[Example]:
    """The batches of a tf.data dataset, or of any other iterable, which needs no TensorFlow."""
    if not hasattr(dataset, "as_numpy_iterator"):
        yield from dataset
        return
    try:
        yield from dataset.as_numpy_iterator()
    except sys.modules["tensorflow"].errors.OpError as error:
        if marked := _MARKED_MESSAGE.search(error.message):
            raise UserError(os.fsdecode(bytes.fromhex(marked[1]))) from None
        raise


def first_batch(dataset: Iterable[Example]) -> Example:
    with contextlib.closing(as_numpy(dataset)) as batches:
        return next(batches)


@functools.cache
def import_tensorflow() -> ModuleType:
    # At the level that JAX sets on import, TensorFlow reports a missing GPU as an error.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Input needs none of it, and it announces itself.
    try:
        import tensorflow as tf
    except ImportError as error:
        raise UserError(f"this needs TensorFlow ({error}). Run: pip install tensorflow") from error
    # A notebook may have started TensorFlow already, and then its devices are fixed.
    with contextlib.suppress(RuntimeError):
        tf.config.set_visible_devices([], "GPU")  # It would take the memory that JAX needs.
    return tf
