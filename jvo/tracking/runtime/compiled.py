"""Compiles the tracker once for each sensor and image size, and keeps the result on disk.

JAX's own cache holds machine code, but finds it only after tracing, which takes seconds here. So the traced
program is stored too, through `jax.export`, under a key made from the source code and the arguments' shapes.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental.compilation_cache import compilation_cache

import jvo
from jvo.errors import UserError
from jvo.support.files import write_atomically
from jvo.tracking import config, state
from jvo.tracking.backend import bundle, imu_filter, inertial, window
from jvo.tracking.frontend import fixed_pixels, images, matching
from jvo.tracking.sensors import clock, imu, rig, shutter

# Without the first pass, `numerics.keep` takes effect, which makes a step three times as fast. Without the
# second, kernels of 50 microseconds are not split among threads, and the other cores stay free for decoding.
CPU_OPTIONS: dict[str, str | bool] = {
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner"
}

_RECORDS = (
    *(state.State, state.Previous, state.Output, state.ImuOutput, state.Tracks),
    *(window.Window, bundle.RelativePoseFactors, bundle.Belief),
    *(inertial.Inertial, inertial.Factor, inertial.Quality, inertial.Shared, imu_filter.Filter),
    *(fixed_pixels.FixedPixels, images.Images, matching.Matches),
    *(clock.Clock, rig.Input, shutter.TimeCalibration),
    *(imu.ImuModel, imu.Samples, imu.Motion, imu.Preintegration),
)
for _record in _RECORDS:
    jax.export.register_namedtuple_serialization(_record, serialized_name=f"jvo.{_record.__name__}")
for _node in (rig.Rig, config.TrackerConfig, *(field.type for field in dataclasses.fields(config.DEFAULTS))):
    jax.export.register_pytree_node_serialization(
        _node,  # type: ignore[arg-type]
        serialized_name=f"jvo.{_node.__name__}",  # type: ignore[union-attr]
        serialize_auxdata=lambda static: json.dumps(static).encode(),
        deserialize_auxdata=lambda data: tuple(json.loads(data)),
    )

_IMPORT = re.compile(rb"^from (jvo[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_in_memory: dict[str, jax.stages.Compiled] = {}


def cache_folder() -> Path:
    if named := os.environ.get("JVO_CACHE"):
        return Path(named)
    home = os.path.expanduser("~")  # noqa: PTH111  Path.home raises where there is no home.
    return Path(os.environ.get("XDG_CACHE_HOME") or Path(home, ".cache"), "jvo")


def compile_core(function: Callable[..., Any], *arguments: Any, donate: bool = False) -> jax.stages.Compiled:
    """One of jvo's pure functions, compiled for such arguments. `donate` reuses the first one's memory."""
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    setting = jax.__version__, jaxlib.__version__, jax.default_backend(), function.__name__, repr(shapes)
    key = hashlib.sha256(repr((_source_digest(function.__module__), setting)).encode()).hexdigest()[:32]
    if key not in _in_memory:
        with jax.enable_x64(False):
            exported = _exported(function, shapes, cache_folder() / f"{function.__name__}-{key}.jax")
        with machine_code_cache():
            _in_memory[key] = compile_plainly(exported.call, *shapes, donate=donate)
    return _in_memory[key]


def compile_plainly(
    function: Callable[..., Any], *arguments: Any, donate: bool = False
) -> jax.stages.Compiled:
    """The same with no cache of traces, for a function that holds a user's code."""
    with jax.enable_x64(False):  # The window is centred on the camera, so float64 would only cost time.
        lowered = jax.jit(function, donate_argnums=(0,) if donate else ()).lower(*arguments)
    if jax.default_backend() == "cpu":
        # The options only save time, so an XLA that no longer takes them goes without.
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return lowered.compile(CPU_OPTIONS)
    return lowered.compile()


def _exported(function: Callable[..., Any], shapes: Any, path: Path) -> jax.export.Exported:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # A damaged file is traced again.
            return jax.export.deserialize(bytearray(stored[32:]))
    with _configured({"jax_traceback_in_locations_limit": 0}):  # Every later start would have to load them.
        program = jax.export.export(jax.jit(function))(*shapes).serialize()
    with contextlib.suppress(OSError, UserError):  # A home that cannot be written only costs time.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(program).digest() + program)
    # As the next run will see it, so that it finds the same machine code.
    return jax.export.deserialize(program)


@contextlib.contextmanager
def machine_code_cache() -> Iterator[None]:
    """Turns JAX's cache on for a moment, unless the program round the tracker has its own."""
    if jax.config.values["jax_compilation_cache_dir"] or not os.access(cache_folder(), os.W_OK):
        yield
        return
    wanted = {
        "jax_compilation_cache_dir": str(cache_folder()),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    try:
        with _configured(wanted):
            compilation_cache.reset_cache()
            yield
    finally:
        compilation_cache.reset_cache()


@contextlib.contextmanager
def _configured(settings: dict[str, Any]) -> Iterator[None]:
    before = {name: jax.config.values[name] for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def source_files(module: str) -> dict[Path, bytes]:
    """That module of jvo and all that it imports from jvo, directly or not."""
    root, sources, waiting = Path(jvo.__file__).parents[1], dict[Path, bytes](), [module]
    while waiting:
        path = root.joinpath(*waiting.pop().split(".")).with_suffix(".py")
        if path not in sources and path.is_file():
            sources[path] = path.read_bytes()
            for origin, names in _IMPORT.findall(sources[path]):
                waiting += [
                    origin.decode(),
                    *(f"{origin.decode()}.{x}" for x in re.findall(r"\w+", names.decode())),
                ]
    return sources


@functools.cache
def _source_digest(module: str) -> str:
    return hashlib.sha256(b"".join(source_files(module).values())).hexdigest()
