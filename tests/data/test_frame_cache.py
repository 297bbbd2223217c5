import os
import shutil
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from jvo.data import frame_cache
from jvo.data.frame_cache import FrameCache, source_key

SHAPE = (30, 40, 3)


class Reader:
    """Reads frames through a cache of its own, as one run does."""

    def __init__(self, folder):
        self.warnings, self.decoded = [], 0
        self._cache = FrameCache(folder, self.warnings.append)

    def read(self, index):
        def decode():
            self.decoded += 1
            return np.full(SHAPE, index, np.uint8)

        np.testing.assert_array_equal(self._cache.get("key", index, SHAPE, decode), np.full(SHAPE, index))
        return self


@pytest.fixture(autouse=True)
def any_disk_has_room(monkeypatch):
    monkeypatch.setattr(frame_cache, "RESERVE_BYTES", 2**20)


def test_runs_at_once_store_each_frame_once_as_bytes(tmp_path):
    readers = [Reader(tmp_path) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda reader: [reader.read(index) for index in range(40)], readers))
    assert [path.stat().st_size for path in (tmp_path / "v1" / "key").iterdir()] == [4 + 30 * 40 * 3] * 40
    assert not any(reader.warnings for reader in readers)
    assert Reader(tmp_path).read(0).read(39).decoded == 0


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-1] + b"x", lambda _: b""])
def test_a_damaged_frame_is_decoded_and_mended(tmp_path, damage):
    reader, file = Reader(tmp_path).read(5), tmp_path / "v1" / "key" / "5"
    file.write_bytes(damage(file.read_bytes()))
    assert reader.read(5).read(5).decoded == 2


def test_a_cache_that_is_removed_fills_again(tmp_path):
    reader = Reader(tmp_path / "cache").read(1)
    shutil.rmtree(tmp_path / "cache")
    assert (reader.read(1).read(1).decoded, reader.warnings) == (2, [])


def test_a_full_cache_warns_once_and_still_gives_what_it_has(tmp_path, monkeypatch):
    reader = Reader(tmp_path).read(1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=2**20))
    assert reader.read(2).read(2).read(1).decoded == 3
    assert len(reader.warnings) == 1 and "is free" in reader.warnings[0]


def test_an_unwritable_cache_warns_once(tmp_path):
    (tmp_path / "file").touch()
    reader = Reader(tmp_path / "file" / "cache").read(1).read(1)
    assert (reader.decoded, len(reader.warnings)) == (2, 1)
    assert "cannot be written" in reader.warnings[0]


@pytest.mark.parametrize(("call", "limit"), [("_read", "READ_SECONDS"), ("_write", "WRITE_SECONDS")])
def test_a_disk_that_hangs_is_given_up(tmp_path, monkeypatch, call, limit):
    released = threading.Event()
    monkeypatch.setattr(frame_cache, limit, 0.02)
    monkeypatch.setattr(frame_cache, call, lambda *_: released.wait(30) and None)
    reader = Reader(tmp_path).read(1).read(2)
    released.set()
    assert len(reader.warnings) == 1 and "is slow" in reader.warnings[0]


def test_the_key_follows_files_and_settings_and_not_hidden_files(tmp_path):
    (image := tmp_path / "mav0" / "cam0" / "data" / "1.png").parent.mkdir(parents=True)
    image.write_text("a")
    keys = [source_key([tmp_path], 608), source_key([tmp_path], 600)]
    (tmp_path / ".DS_Store").touch()
    assert source_key([tmp_path], 608) == keys[0]
    image.write_text("bb")
    assert len({*keys, source_key([tmp_path], 608)}) == 3


def test_the_key_follows_a_file_that_keeps_its_name_size_and_time(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (1, 1))
    (frames := tmp_path / "frames").mkdir()
    shutil.copy2(tmp_path / "a", frames / "0.bmp")
    (frames / "1.bmp").symlink_to(tmp_path / "a")
    keys, changed = [source_key([frames])], (frames / "0.bmp").stat().st_ctime_ns
    while (frames / "0.bmp").stat().st_ctime_ns == changed:  # That clock ticks every few milliseconds.
        shutil.copy2(tmp_path / "b", frames / "0.bmp")
    keys.append(source_key([frames]))
    (frames / "1.bmp").unlink()
    (frames / "1.bmp").symlink_to(tmp_path / "b")
    assert len({*keys, source_key([frames])}) == 3
