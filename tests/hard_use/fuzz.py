"""Feeds damaged files to every reader. Each must give a finite result or a `UserError`, in good time.

python -m tests.hard_use.fuzz [PATTERN ...] [--cases N] [--seed N] [--keep FOLDER]
"""

import argparse
import collections
import contextlib
import dataclasses
import fnmatch
import gzip
import io
import json
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import h5py
import numpy as np

from jvo.errors import UserError
from tests.hard_use.fuzz_mutations import change_bytes, change_tree, mutate
from tests.hard_use.fuzz_targets import TARGETS, Target

_HANG_CPU_SECONDS = 3
_ARRAYS = (
    *(0, -1, 0.5, 2**62, np.nan, "x", [], [[]], {}, [1, 0, 1], [b"\xff"], h5py.Empty("f")),
    *(np.full((3, width), value) for width in (2, 3, 4) for value in (0, True, 1j, np.inf, 1e300)),
    *(np.zeros((3, 0, 2, 2, 3), np.uint8), np.zeros((3, 0, 2, 3), np.uint8), np.zeros(3, "i4,i4")),
    *(np.dtype("f4"), h5py.SoftLink("/nowhere"), h5py.SoftLink("/"), h5py.SoftLink("loop")),
)


class Outcome(NamedTuple):
    read: int
    refused: int
    faults: dict[str, str]  # By the exception and its place in jvo: the first case that met it.


class _Hang(BaseException):
    """Not an `Exception`, so that no reader catches it."""


def fuzz(name: str, folder: Path, *, cases: int, seed: int = 0, keep: Path | None = None) -> Outcome:
    """Each case damages one of the target's files, and depends only on the name, the seed and its number."""
    target, counts, faults = TARGETS[name], collections.Counter[str](), {}
    write_files(folder, target.files)
    with contextlib.redirect_stderr(io.StringIO()):
        _check_finite(target.read(folder))  # Or every case would be refused for the same dull reason.
    for case in range(cases):
        rng = Random(f"{name} {seed} {case}")
        file = rng.choice([file for file in target.files if not file.endswith(".png")])
        (folder / file).write_bytes(_damaged(file, target.files[file], rng))
        try:
            read_strictly(target, folder)
            counts["read"] += 1
        except UserError:
            counts["refused"] += 1
        except (Exception, _Hang) as error:
            if (kind := _kind(error)) not in faults:
                faults[kind] = f"case {case}, {file}: {ascii(str(error))[:160]}"
                if keep:
                    shutil.copytree(folder, keep / f"{name}-{seed}-{case}", dirs_exist_ok=True)
        write_files(folder, {file: target.files[file]})
    return Outcome(counts["read"], counts["refused"], faults)


def write_files(folder: Path, files: dict[str, Any]) -> None:
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(_stored(file, content))


def read_strictly(target: Target, folder: Path) -> Any:
    """A warning counts as a fault: it is how NumPy says that it went on with a wrong number."""
    with _time_limit(), warnings.catch_warnings(action="error"), contextlib.redirect_stderr(io.StringIO()):
        warnings.filterwarnings("ignore", ".*created on Python 2")  # NumPy's advice on a file that it reads.
        _check_finite(result := target.read(folder))
    return result


def _stored(file: str, content: Any) -> bytes:
    if file.endswith((".h5", ".hdf5")):
        with h5py.File(data := io.BytesIO(), "w") as root:
            _fill(root, content if isinstance(content, dict) else {})
        return data.getvalue()
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    return gzip.compress(content, mtime=0) if file.endswith(".gz") else content


def _fill(group: h5py.Group, entries: dict[Any, Any]) -> None:
    for name, value in entries.items():
        with contextlib.suppress(TypeError, ValueError, OSError):  # What HDF5 cannot hold is left out.
            if isinstance(value, dict):
                _fill(group.create_group(str(name)), value)
            else:
                group[str(name)] = value


def _damaged(file: str, content: Any, rng: Random) -> bytes:
    if file.endswith((".h5", ".hdf5")):  # Its bytes are the HDF5 library's to parse, and its layout is jvo's.
        data = _stored(file, change_tree(content, rng, _ARRAYS))
        return data[: rng.randrange(len(data))] if rng.random() < 0.05 else data
    if file.endswith(".gz") and rng.random() < 0.1:
        return change_bytes(_stored(file, content), rng)
    plain = file.removesuffix(".gz")
    return _stored(file, mutate(_stored(plain, content), Path(plain).suffix, rng))


def _check_finite(value: Any) -> None:
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_finite(item)
    elif isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        assert np.isfinite(value).all(), "the result holds a number that is not finite"


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    """In CPU time, so that a busy machine raises no false alarm."""

    def stop(*_: object) -> None:
        raise _Hang(f"no answer in {_HANG_CPU_SECONDS} s")

    usual = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)


def _kind(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if "/jvo/" in frame.filename][-1:] or frames[-1:]
    return f"{type(error).__name__} at {last[0].filename.rpartition('/jvo/')[2]}:{last[0].lineno}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of the targets {', '.join(TARGETS)}")
    parser.add_argument("--cases", type=int, default=1000, help="for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the files of each fault")
    arguments, faults = parser.parse_args(), 0
    if not (names := [name for pattern in arguments.patterns for name in fnmatch.filter(TARGETS, pattern)]):
        parser.error("no target has such a name")
    for name in names:
        start = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            outcome = fuzz(
                name, Path(folder), cases=arguments.cases, seed=arguments.seed, keep=arguments.keep
            )
        seconds, faults = time.process_time() - start, faults + len(outcome.faults)
        print(f"{name:24} {outcome.read:6} read {outcome.refused:6} refused {seconds:6.1f} CPU s", flush=True)
        for kind, example in outcome.faults.items():
            print(f"    {kind} ({example})")
    print(f"{faults} kinds of fault in {len(names) * arguments.cases} cases")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
