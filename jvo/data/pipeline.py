"""Turns a function that loads one example into a stream of batches.

A batch is cut into jobs of a few examples. tf.data reads each job's records, if it has any, has a `Pool`
load it, and joins the results in order. A machine with no TensorFlow gets the same from the pool alone.
"""

import contextlib
import functools
import itertools
import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from jvo.data.cursor import Cursor, Example, Load
from jvo.data.importing import import_tensorflow
from jvo.data.shuffle import shuffled
from jvo.data.tfds.records import ReadingAhead, holding
from jvo.data.workers.pool import Pool
from jvo.errors import JvoError, UserError

_JOB_BYTES = 4 * 2**20  # Enough to make the cost of a call small, and few enough for many to be under way.
_SHUFFLED_AT_ONCE = 4096
# TensorFlow turns an exception in a loader into text, so a message for the user travels in a marked form.
_MARKED_MESSAGE = re.compile(r"jvo-error:(\d):([0-9a-f]+)")


class _Job(NamedTuple):
    indices: Int[np.ndarray, " rows"]
    positions: Int[np.ndarray, " rows"]
    records: dict[int, bytes]  # Those that its examples will ask for, by number.


def batches(load: Load, size: int, cursor: Cursor) -> Iterable[Example]:
    """The stream at `cursor` over examples 0 to `size - 1`, in a new order each epoch if it shuffles.

    It is a tf.data dataset wherever TensorFlow is installed. `load(index, rng)` runs on several threads,
    and then in worker processes. Its `rng` depends on the seed and the place in the stream alone, so the
    stream is the same for any number of workers, hosts or interruptions.
    """
    example = load(0, np.random.default_rng(0))
    fitting = _JOB_BYTES // (1 + sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(example)))
    rows = max((n for n in range(1, min(cursor.share, fitting) + 1) if cursor.share % n == 0), default=1)
    try:
        tf = import_tensorflow()
    except UserError:
        return _plain_batches(load, size, cursor, example, rows)
    return _dataset(tf, load, size, cursor, example, rows)


def _jobs(size: int, cursor: Cursor, rows: int) -> Iterator[_Job]:
    count = -(-_SHUFFLED_AT_ONCE // cursor.share)
    for first in itertools.count(cursor.first_batch, count):
        positions = (cursor.positions(first) + cursor.batch_size * np.arange(count)[:, None]).ravel()
        indices = shuffled(positions, size, cursor.seed) if cursor.shuffle else positions % size
        yield from map(_Job, indices.reshape(-1, rows), positions.reshape(-1, rows), itertools.repeat({}))


def _arguments(seed: int, job: _Job) -> Iterator[tuple[int, np.random.Generator]]:
    rngs = (np.random.default_rng([seed, position]) for position in job.positions)
    return zip(job.indices.tolist(), rngs, strict=True)


def _load_job(load: Load, seed: int, job: _Job) -> list[np.ndarray]:
    with holding(load, job.records):
        examples = [jax.tree.leaves(load(index, rng)) for index, rng in _arguments(seed, job)]
    return [np.stack(column) for column in zip(*examples, strict=True)]


def _plain_batches(load: Load, size: int, cursor: Cursor, example: Example, rows: int) -> Iterator[Example]:
    with (
        Pool(functools.partial(_load_job, load, cursor.seed), cursor.workers) as pool,
        contextlib.closing(pool.map(_jobs(size, cursor, rows))) as parts,
    ):
        while True:
            columns = zip(*itertools.islice(parts, cursor.share // rows), strict=True)
            yield jax.tree.unflatten(jax.tree.structure(example), map(np.concatenate, columns))


def _dataset(tf: ModuleType, load: Load, size: int, cursor: Cursor, example: Example, rows: int) -> Any:
    (leaves, structure), pools = jax.tree.flatten(example), dict[int, Pool]()
    new_pool = functools.partial(Pool, functools.partial(_load_job, load, cursor.seed), cursor.workers)
    stored, calls = load if isinstance(load, ReadingAhead) else None, new_pool().capacity

    def plan() -> Iterator[np.ndarray]:
        """Each iterator has a pool of its own, which ends when tf.data drops this generator."""
        with new_pool() as pool:
            pools[id(pool)] = pool
            try:
                for job in _jobs(size, cursor, rows):
                    numbers = stored.numbers(_arguments(cursor.seed, job)) if stored else []
                    # One array, since tf.data's Python code runs for each.
                    yield np.array([id(pool), *job.indices.tolist(), *job.positions.tolist(), *numbers])
            finally:
                del pools[id(pool)]

    def call(
        head: np.ndarray, numbers: Iterable[int] = (), records: Iterable[bytes] = ()
    ) -> list[np.ndarray]:
        job = _Job(head[1 : 1 + rows], head[1 + rows :], dict(zip(map(int, numbers), records, strict=True)))
        try:
            return pools[head[0]](job)
        except JvoError as error:
            raise RuntimeError(f"jvo-error:{error.status}:{os.fsencode(str(error)).hex()}") from None

    @tf.autograph.experimental.do_not_convert
    def load_part(planned: Any) -> tuple[Any, ...]:
        head, numbers = planned[: 1 + 2 * rows], planned[1 + 2 * rows :]
        read = stored.records.read(numbers) if stored else ()
        return tuple(
            tf.nest.flatten(tf.numpy_function(call, [head, *read], [np.asarray(x).dtype for x in leaves]))
        )

    @tf.autograph.experimental.do_not_convert
    def join(*columns: Any) -> Example:
        shapes = [(cursor.share, *np.shape(leaf)) for leaf in leaves]
        parts = [(cursor.share // rows, rows, *shape[1:]) for shape in shapes]
        return jax.tree.unflatten(structure, map(tf.reshape, map(tf.ensure_shape, columns, parts), shapes))

    options = tf.data.Options()
    options.threading.private_threadpool_size = calls + 2  # A thread that waits for a worker needs no core.
    options.autotune.enabled = False
    return (
        tf.data.Dataset.from_generator(plan, output_signature=tf.TensorSpec([None], tf.int64))
        .map(load_part, num_parallel_calls=calls, deterministic=True)
        .batch(cursor.share // rows, drop_remainder=True)
        .map(join)
        .with_options(options)
    )


def as_numpy(dataset: Iterable[Example]) -> Generator[Example]:
    """The batches of a tf.data dataset, or of any other iterable, which needs no TensorFlow."""
    if not hasattr(dataset, "as_numpy_iterator"):
        yield from dataset
        return
    try:
        yield from dataset.as_numpy_iterator()
    except sys.modules["tensorflow"].errors.OpError as error:
        if marked := _MARKED_MESSAGE.search(error.message):
            kind = UserError if int(marked[1]) == UserError.status else JvoError
            raise kind(os.fsdecode(bytes.fromhex(marked[2]))) from None
        raise


def first_batch(dataset: Iterable[Example]) -> Example:
    with contextlib.closing(as_numpy(dataset)) as batches:
        return next(batches)
