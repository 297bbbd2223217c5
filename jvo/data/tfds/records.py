"""Any record of a split's TFRecord files. tf.data reads it from its place, and a loader decodes it."""

import contextlib
import contextvars
import dataclasses
import functools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jvo.data.cursor import Example, Load
from jvo.data.importing import import_tensorflow
from jvo.errors import UserError

_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # About a TFRecord: its length with a checksum, and its own checksum.
_READS_AT_ONCE = 8
_READ_IN_ORDER = 64  # Records that are fetched together.
# The records that were read ahead for the job that this thread is loading, each decoded once.
_held: contextvars.ContextVar[dict[tuple["Records", int], Any]] = contextvars.ContextVar("held")


class Records(Sequence[dict[str, Any]]):
    def __init__(
        self, shards: Sequence[Any], places: Int[np.ndarray, "n 3"], decode: Callable[[bytes], dict[str, Any]]
    ) -> None:
        """`places` are those of `scan_records`."""
        self._shards, self._places, self._decode = [*map(str, shards)], places, decode

    def __reduce__(self) -> Any:
        return Records, (self._shards, self._places, self._decode)  # A worker needs no TensorFlow.

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: Any) -> Any:
        held, key = _held.get({}), (self, int(number))
        if key not in held:
            return next(self._fetch([int(number)]))
        if isinstance(held[key], bytes):
            held[key] = self._decoded(number, held[key])
        return held[key]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for first in range(0, len(self), _READ_IN_ORDER):
            yield from self._fetch(range(len(self))[first : first + _READ_IN_ORDER])

    def read(self, numbers: Any) -> tuple[Any, Any]:
        """In a TensorFlow graph: the numbers and bytes of the records that can be read, and of a blank."""
        tf = import_tensorflow()
        places, shards = tf.gather(self._places, numbers), tf.constant(self._shards)

        @tf.autograph.experimental.do_not_convert
        def read_one(number: Any, place: Any) -> tuple[Any, Any]:
            # The public TFRecordDataset is this operation without its offsets.
            reader = tf.raw_ops.TFRecordDatasetV2(
                filenames=[shards[place[0]]],
                compression_type="",
                buffer_size=0,
                byte_offsets=[place[1] - _HEADER_BYTES],
            )
            records = tf.data.experimental.from_variant(reader, tf.TensorSpec([], tf.string))
            return number, records.take(1).get_single_element()

        found = tf.data.Dataset.from_tensor_slices((numbers, places)).map(read_one, _READS_AT_ONCE)
        # TensorFlow's errors name neither the file nor the example. `_decoded` does, for one that is missing.
        found = found.ignore_errors().concatenate(tf.data.Dataset.from_tensors((np.int64(-1), b"")))
        return found.batch(tf.size(numbers, tf.int64) + 1).get_single_element()

    @functools.cached_property
    def _read_now(self) -> Callable[[np.ndarray], Any]:
        tf = import_tensorflow()
        return tf.function(self.read, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.int64))

    def _fetch(self, numbers: Sequence[int]) -> Iterator[dict[str, Any]]:
        found = dict(
            zip(*(x.numpy().tolist() for x in self._read_now(np.array(numbers, np.int64))), strict=True)
        )
        return (self._decoded(number, found.get(number)) for number in numbers)

    def _decoded(self, number: int, record: bytes | None) -> dict[str, Any]:
        try:
            if record is None:
                raise OSError("the file is missing, locked or changed")
            return self._decode(record)
        except Exception as error:  # Protobuf and each image decoder raise their own.
            raise UserError(
                f"{self._shards[self._places[number, 0]]}: example {number} cannot be read "
                f"({str(error)[:100]}). Copy or prepare the data set again."
            ) from error


class Record(NamedTuple):
    examples: Sequence[dict[str, Any]]  # Of its split.
    number: int

    def read(self) -> dict[str, Any]:
        return self.examples[self.number]


Needs = Callable[[int, np.random.Generator], Sequence[Record | None]]


@dataclasses.dataclass(frozen=True)
class ReadingAhead:
    """A loader for which `batches` has tf.data read the records, in parallel and ahead of time."""

    load: Load
    records: Records
    needs: Needs

    def __call__(self, index: int, rng: np.random.Generator) -> Example:
        return self.load(index, rng)

    def numbers(self, arguments: Iterable[tuple[int, np.random.Generator]]) -> list[int]:
        return sorted({record.number for each in arguments for record in self.needs(*each) if record})


def reading_ahead(load: Load, needs: Needs) -> Load:
    """`needs` takes the loader's arguments, and gives the records of one split that it will read, if any."""
    first = next(iter(needs(0, np.random.default_rng(0))), None)
    return (
        ReadingAhead(load, first.examples, needs) if first and isinstance(first.examples, Records) else load
    )


@contextlib.contextmanager
def holding(load: Load, records: dict[int, bytes]) -> Iterator[None]:
    """Meanwhile, this thread finds these records of the loader's without reading."""
    own = {(load.records, n): data for n, data in records.items()} if isinstance(load, ReadingAhead) else {}
    token = _held.set(own)
    try:
        yield
    finally:
        _held.reset(token)


def scan_records(shards: Sequence[Any]) -> Int[np.ndarray, "n 3"]:
    """The shard, first byte and length of each record."""

    def places() -> Iterator[tuple[int, int, int]]:
        for number, path in enumerate(shards):
            start, size = 0, path.stat().length
            with path.open("rb") as file:
                while start + _HEADER_BYTES <= size:
                    file.seek(start)
                    (length,) = struct.unpack("<Q", file.read(8))
                    if (end := start + _HEADER_BYTES + length + _FOOTER_BYTES) > size:
                        raise UserError(f"{path}: is cut short. Copy or prepare the data set again.")
                    yield number, start + _HEADER_BYTES, length
                    start = end

    return np.array(list(places()), np.int64).reshape(-1, 3)
