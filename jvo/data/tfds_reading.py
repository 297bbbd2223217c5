"""Any example of a prepared TFDS data set, by its number. Only the data set's own folder is ever asked."""

import dataclasses
import functools
import io
import os
import re
import struct
import zipfile
from collections.abc import Collection, Iterator, Sequence
from types import ModuleType
from typing import Annotated, Any

import numpy as np
from annotated_types import Predicate
from jaxtyping import Int

from jvo.data.pipeline import import_tensorflow
from jvo.errors import UserError, import_extra, suggest

FORMAT_VERSION = 1  # Of the data sets that jvo prepares.
_INFO = "dataset_info.json"
_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # About a TFRecord: its length with a checksum, and its own checksum.


def _is_name(text: str) -> bool:
    """a name such as voc, voc/2007 or voc/2007:4.0.0"""
    return bool(re.fullmatch(r"[a-zA-Z]\w*(/\w[\w.-]*)?(:\d+\.\d+\.\d+)?", text, re.ASCII))


@dataclasses.dataclass(frozen=True, kw_only=True)
class TfdsConfig:
    name: Annotated[str, Predicate(_is_name)]
    data_dir: str | None = None  # A folder or a bucket. By default TFDS's own.

    def __post_init__(self) -> None:
        if self.data_dir and "://" not in self.data_dir:  # As with every path, the run stores it absolute.
            object.__setattr__(self, "data_dir", os.path.abspath(os.path.expanduser(self.data_dir)))  # noqa: PTH100, PTH111

    @property
    def root(self) -> Any:
        import_tfds()
        from etils import epath

        default = os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
        return epath.Path(self.data_dir or default).expanduser()


@functools.cache
def import_tfds() -> ModuleType:
    import_tensorflow()  # First, to keep it quiet and off the GPUs.
    tfds = import_extra("tensorflow_datasets", "tfds")
    # It would look for every name in Google's public bucket, and has no public switch for that.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


class Prepared:
    def __init__(self, config: TfdsConfig) -> None:
        self.folder = _find(config)
        try:
            self._builder = import_tfds().builder_from_directory(self.folder)
        except Exception as error:  # JSON's, protobuf's and TFDS's own have no common class.
            raise UserError(
                f"{self.folder}: is damaged ({type(error).__name__}). Prepare it again."
            ) from error
        self.features, self.splits = self._builder.info.features, list(self._builder.info.splits)

    def index(self, split: str, kind: str, frames: str) -> dict[str, np.ndarray]:
        """What `jvo prepare` stored beside a split, so that opening it reads no example.

        `frames` are the config keys that shape a frame, which must be those that it was prepared with.
        """
        if split not in self.splits:
            raise UserError(f"{self.folder}: has no split '{split}'. {suggest(split, self.splits)}")
        advice = f"Make it with `jvo prepare` and a config of the {kind} task."
        try:
            with np.load(io.BytesIO(index_path(self.folder, split).read_bytes()), allow_pickle=False) as file:
                index = dict(file)
            version, found, made = int(index["format_version"]), str(index["kind"]), str(index["frames"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"{self.folder}: has no sound index of '{split}'. {advice}") from error
        if version > FORMAT_VERSION:
            raise UserError(f"{self.folder}: has format {version}, too new for this jvo. Upgrade it.")
        if found != kind:
            raise UserError(f"{self.folder}: is for the {found} task. {advice}")
        if made != frames:
            raise UserError(
                f"{self.folder}: was prepared with {made}, not {frames}. Set those, or prepare another."
            )
        return index

    def examples(
        self, split: str, places: Int[np.ndarray, "n 3"] | None = None, undecoded: Collection[str] = ()
    ) -> Sequence[dict[str, Any]]:
        """`places` are those of `scan_records`, which reads through the split if they are not given."""
        tfds, info = import_tfds(), self._builder.info
        decoders = {name: tfds.decode.SkipDecoding() for name in undecoded} or None
        if info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
            return self._builder.as_data_source(split, decoders=decoders)
        if info.file_format != tfds.core.FileFormat.TFRECORD:
            raise UserError(f"{self.folder}: is stored as {info.file_format}. Prepare it as tfrecord.")
        shards = info.splits[split].filepaths
        places = scan_records(shards) if places is None else places
        if len(places) != info.splits[split].num_examples:
            raise UserError(f"{self.folder}: lacks examples of '{split}'. Copy or prepare it again.")
        return _Records(
            shards, places, functools.partial(self.features.deserialize_example_np, decoders=decoders)
        )


@dataclasses.dataclass(frozen=True)
class _Records(Sequence[dict[str, Any]]):
    shards: Sequence[Any]
    places: Int[np.ndarray, "n 3"]
    decode: Any

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: Any) -> Any:
        shard, start, length = self.places[number].tolist()
        try:
            with self.shards[shard].open("rb") as file:
                file.seek(start)
                record, checksum = file.read(length), file.read(_FOOTER_BYTES)
            if checksum != _checksum(record):
                raise ValueError("a changed byte")
            return self.decode(record)
        except Exception as error:  # A bucket, protobuf and each image decoder raise their own.
            raise UserError(
                f"{self.shards[shard]}: example {number} cannot be read ({type(error).__name__}). Copy or "
                "prepare the data set again."
            ) from error


def _checksum(record: bytes) -> bytes:
    """TFRecord's: a CRC-32C, rotated and offset."""
    crc = import_extra("google_crc32c", "tfds").value(record)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def index_path(folder: Any, split: str) -> Any:
    return folder / f"jvo-index-{split}.npz"


def scan_records(shards: Sequence[Any]) -> Int[np.ndarray, "n 3"]:
    """The shard, first byte and length of each record. TFDS itself can only read TFRecords in order."""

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


def _find(config: TfdsConfig) -> Any:
    """The folder of the named version or else the newest, in the named config or else the only one."""
    name, _, version = config.name.partition(":")
    base = config.root / name
    found = [*base.glob(f"*/{_INFO}"), *base.glob(f"*/*/{_INFO}")] if base.exists() else []
    pattern = re.escape(version) or r"\d+\.\d+\.\d+"
    folders = [path.parent for path in found if re.fullmatch(pattern, path.parent.name)]
    if not folders:
        raise UserError(
            f"{config.root}: has no prepared data set '{config.name}'. Check task.tfds.data_dir, or make it "
            "with `jvo prepare` or TFDS's `tfds build`."
        )
    if len(variants := sorted({folder.parent.name for folder in folders})) > 1:
        raise UserError(f"{base}: has {' and '.join(variants)}. Name one, as in {name}/{variants[0]}.")
    return max(folders, key=lambda folder: list(map(int, folder.name.split("."))))
