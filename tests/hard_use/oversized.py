"""Tries every oversized input with little memory and time, and prints each answer. Run by test_limits.py."""

import contextlib
import gzip
import json
import os
import resource
import struct
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import cv2
import h5py
import numpy as np

from jvo.errors import UserError
from jvo.recordings import open_recording
from tests.hard_use.fuzz import write_files
from tests.hard_use.fuzz_targets import TARGETS

SPARE_BYTES, SPARE_CPU_SECONDS = 768 * 2**20, 30  # The seconds are for all cases together.
MIB, GIB, SIDE = 2**20, 2**30, 30_000


def sparse(size):
    def write(path):
        path.write_bytes(b"")
        os.truncate(path, size + 1)

    return write


def endless(path):
    path.unlink()
    path.symlink_to("/dev/zero")


def huge_array(name, shape, dtype):
    def write(path):
        with h5py.File(path, "r+") as file:
            del file[name]
            file.create_dataset(name, shape, dtype, chunks=(1,) * len(shape))  # No chunk is stored.

    return write


def chain_of_bases(path):
    for number in range(100):
        path.with_name(f"{number}.yaml").write_text(f"base: [{number + 1}.yaml, {number + 1}.yaml]")
    path.write_text("base: 0.yaml")


def zipped_records(stated_bytes, method=zipfile.ZIP_DEFLATED):
    """An archive whose one member unpacks to 2 GiB, whatever its index states."""

    def write(path):
        path.unlink()
        packer = zlib.compressobj(wbits=-15)
        block = packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)
        with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
            archive.writestr(path.name, block * 2048 + packer.flush())
            member = archive.getinfo(path.name)
            member.file_size, member.compress_type = stated_bytes, method

    return write


def image_header(suffix):
    """A tiny image that claims to be SIDE pixels each way."""
    data = bytearray(cv2.imencode(suffix, np.zeros((77, 99), np.uint8))[1])
    if suffix == ".png":
        struct.pack_into(">II", data, 16, SIDE, SIDE)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, SIDE, SIDE)
    elif suffix == ".bmp":
        struct.pack_into("<II", data, 18, SIDE, SIDE)
    elif suffix == ".tif":
        for tag in (256, 257):
            struct.pack_into("<H", data, data.index(struct.pack("<HHI", tag, 3, 1)) + 8, SIDE)
    return bytes(data).replace(b"99 77", b"%d %d" % (SIDE, SIDE))


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
DEEP = "[" * 100_000 + "]" * 100_000
VOC, RECORDS, PIXELS = "Annotations/0.xml", "sensor_records.hdf5", "134,217,728 pixels"
NESTING = "nesting is over the limit of 32 levels"

# By name: the fuzzer's target, the file to replace, its content or a function that writes it, and the answer.
CASES = {
    "config size": ("config", "a.yaml", sparse(MIB), "limit of 1 MiB"),
    "config nesting": ("config", "a.yaml", DEEP, NESTING),
    "config aliases": ("config", "a.yaml", ALIASES, "limit of 200000"),
    "config aliases of text": (
        "config",
        "a.yaml",
        f"out: &a {'x' * 99_999}\nseed: [{'*a,' * 99_999}]",
        "200000",
    ),
    "config alias in itself": ("config", "a.yaml", "seed: &a [*a]", "inside its own anchor"),
    "config dotted keys": ("config", "a.yaml", f"{{{'a.' * 31}a: " * 32 + "}" * 32, "limit of 32 levels"),
    "config include cycle": ("config", "b.yaml", "base: a.yaml", "includes itself"),
    "config includes": ("config", "a.yaml", chain_of_bases, "limit of 64"),
    "formula": (
        "config-pointgoal",
        "b.yaml",
        TARGETS["config-pointgoal"].files["b.yaml"].replace("0.9", "9**9**9**9"),
        "cannot be worked out",
    ),
    "sweep size": ("sweep", "sweep.yaml", sparse(MIB), "limit of 1 MiB"),
    "sweep nesting": ("sweep-comet", "sweep.py", "[" * 150 + "]" * 150, NESTING),
    "sweep runs": (
        "sweep",
        "sweep.yaml",
        json.dumps({"parameters": {key: [*range(99)] for key in "abcdefghij"}}),
        "10,000",
    ),
    "trajectory size": ("trajectory-tum", "tum.txt", sparse(2 * GIB), "limit of 2048 MiB"),
    "trajectory with no end": ("trajectory-tum", "tum.txt", endless, "not a text file"),
    "trajectory line": ("trajectory-tum", "tum.txt", "1 " * MIB, "limit of 20000 characters"),
    "trajectory title": ("trajectory-tum", "tum.txt", "title\n" * 9999, "limit of 200 title lines"),
    "calibration size": ("calibration-line", "line.txt", sparse(MIB), "limit of 1 MiB"),
    "calibration aliases": ("calibration-kalibr", "kalibr.yaml", ALIASES, "limit of 200000"),
    "colmap size": ("calibration-colmap-binary", "colmap-binary.bin", sparse(16 * MIB), "limit of 16 MiB"),
    "colmap count": ("calibration-colmap-binary", "colmap-binary.bin", b"\xff" * 8, "cut short"),
    "image size": ("recording-plain", "rgb/0.png", sparse(GIB), "limit of 1024 MiB"),
    **{
        f"image pixels {suffix}": ("recording-plain", "rgb/0.png", image_header(suffix), PIXELS)
        for suffix in (".png", ".jpg", ".bmp", ".tif", ".pgm")
    },
    "page pixels": ("watershed-voc", "JPEGImages/0.png", image_header(".png"), PIXELS),
    "video pixels": (None, "a.y4m", b"YUV4MPEG2 W15000 H15000 F30:1 C420\nFRAME\n", PIXELS),
    "zip member": ("recording-mid-air", RECORDS, zipped_records(2 * GIB), "limit of 1 GiB"),
    "zip member that lies": ("recording-mid-air", RECORDS, zipped_records(99), "Bad CRC"),
    "zip method": ("recording-mid-air", RECORDS, zipped_records(99, zipfile.ZIP_BZIP2), "usual method"),
    "flight rows": (
        "recording-mid-air",
        RECORDS,
        huge_array("trajectory_0/groundtruth/position", (10**9, 3), "f8"),
        "10,000,000 rows",
    ),
    "flight names": (
        "recording-mid-air",
        RECORDS,
        huge_array("trajectory_0/camera_data/color_left", (10**6,), "S99999"),
        "1 GiB",
    ),
    "csv size": ("keypoints-csv", "a.csv", sparse(256 * MIB), "limit of 256 MiB"),
    "coco size": ("keypoints-coco", "a.json", sparse(GIB), "limit of 1024 MiB"),
    "coco nesting": ("keypoints-coco", "a.json", DEEP, NESTING),
    "skeleton": ("keypoints-skeleton", "a.yaml", f"categories: []\nlandmarks: {[*range(2049)]}", "1 to 2048"),
    "xml size": ("watershed-voc", VOC, sparse(64 * MIB), "limit of 64 MiB"),
    "xml nesting": ("watershed-voc", VOC, "<a>" * MIB, "limit of 32 levels"),
    "xml entities": (
        "watershed-voc",
        VOC,
        f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><a>&e12;</a>',
        "never expanded",
    ),
    "xml outer entity": (
        "watershed-voc",
        VOC,
        '<!DOCTYPE a [<!ENTITY e SYSTEM "classes.txt">]><a>&e;</a>',
        "never expanded",
    ),
    "dota size": ("watershed-dota", "train/labelTxt/0.txt", sparse(64 * MIB), "limit of 64 MiB"),
    "deepscores size": ("watershed-deepscores-2", "a.json", sparse(GIB), "limit of 1024 MiB"),
    "deepscores nesting": ("watershed-deepscores-2", "a.json", DEEP, NESTING),
    "index expansion": (
        "pairs-index",
        "room.json.gz",
        lambda path: path.write_bytes(gzip.compress(bytes(MIB)) * 4096),
        "limit of 512 MiB",
    ),
    "index nesting": ("pairs-index", "room.json.gz", DEEP, NESTING),
    "spec size": ("prediction-spec", "dataset_spec.json", sparse(MIB), "limit of 1 MiB"),
    "spec nesting": ("prediction-spec", "dataset_spec.json", DEEP, NESTING),
    "spec nesting in Python": ("prediction-spec-python", "dataset_spec.py", DEEP, "too many nested"),
    "hdf5 array": (
        "prediction-hdf5",
        "hdf5/train/a.h5",
        huge_array("traj0/images", (999, SIDE, SIDE, 3), "u1"),
        "limit of 4 GiB",
    ),
    "summary size": ("tracked", "summary.json", sparse(16 * MIB), "limit of 16 MiB"),
    "summary nesting": ("tracked", "summary.json", DEEP, NESTING),
    "run size": ("run", "a/run.json", sparse(64 * MIB), "limit of 64 MiB"),
}


@contextlib.contextmanager
def little_memory():
    """Counted from what is in use, since libraries reserve addresses by the number of cores."""
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + SPARE_BYTES, usual[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, usual)


def answer(folder, target, file, content):
    files, read = TARGETS[target] if target else ({}, lambda _: open_recording(folder / file))
    write_files(folder, files)
    if files:
        read(folder)  # This starts any threads.
        with little_memory():
            read(folder)  # A small file must not cost as much as its limit allows.
    if callable(content):
        content(folder / file)
    else:
        write_files(folder, {file: content})
    try:
        with little_memory():
            read(folder)
    except UserError as error:
        return str(error).replace(str(folder), "")
    return "accepted"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CPU, (round(time.process_time()) + SPARE_CPU_SECONDS,) * 2)
    for name, (target, file, content, expected) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps([name, expected, answer(Path(folder), target, file, content)]), flush=True)
