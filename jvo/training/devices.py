"""Finding the other hosts, and moving values between hosts and devices."""

import contextlib
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from jvo.data.workers.packing import pack, unpack
from jvo.errors import JvoError, UserError
from jvo.training.task import AXIS


def connect() -> None:
    """Joins this job's other processes, if it has any. It must come before any other use of JAX."""
    env = os.environ
    if jax.distributed.is_initialized():
        return
    if "JAX_COORDINATOR_ADDRESS" in env and "JAX_NUM_PROCESSES" in env:
        count, index = _integer("JAX_NUM_PROCESSES"), _integer("JAX_PROCESS_ID")
        jax.distributed.initialize(None, count, index, cluster_detection_method="deactivate")
    elif "SLURM_STEP_NODELIST" in env and _integer("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS") > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif _has_tpu():
        with contextlib.suppress(ValueError, RuntimeError):  # A lone TPU, as in Colab, has no pod to find.
            jax.distributed.initialize()


def is_leader() -> bool:
    """Whether this is the one process that prints and writes."""
    return jax.process_index() == 0


def host_and_hosts() -> tuple[int, int]:
    """This process's place, and the number of processes, as a `Cursor` takes them."""
    return jax.process_index(), jax.process_count()


def on_leader(fn: Callable[[], Any]) -> Any:
    """Runs `fn` in process 0 alone. Every process gets its result, or its error."""
    return from_all_hosts(fn if is_leader() else lambda: None)[0]


def from_all_hosts(fn: Callable[[], Any]) -> list[Any]:
    """Each process's result of `fn`, in all of them. If one has a message for the user, they all raise it."""
    if jax.process_count() == 1:
        return [fn()]
    try:
        outcome = fn()
    except (JvoError, OSError) as error:
        outcome = error if isinstance(error, JvoError) else UserError(str(error))
    data = np.frombuffer(b"".join(pack(outcome)), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(data))).max()
    rows = multihost_utils.process_allgather(np.pad(data, (0, longest - len(data))))
    outcomes = [unpack(np.array(row).data) for row in rows]
    if errors := [outcome for outcome in outcomes if isinstance(outcome, JvoError)]:
        raise errors[0]
    return outcomes


def make_mesh(devices: list[Any] | None = None) -> Mesh:
    """Devices in the order of their hosts, so that each host holds one run of consecutive examples."""
    return Mesh(np.array(sorted(devices or jax.devices(), key=lambda d: (d.process_index, d.id))), (AXIS,))


def shard(local_batch: Any, mesh: Mesh) -> Any:
    """The global batch, split over all devices, from this host's share of it."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, P(AXIS)), local_batch)


def replicate(tree: Any, mesh: Mesh) -> Any:
    """A copy on every device of values that every host has."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, P()), jax.tree.map(np.array, tree))


def describe_mesh(mesh: Mesh) -> str:
    hosts = jax.process_count()
    processes = f"{hosts} processes" if hosts > 1 else "1 process"
    return f"{_count(mesh.size, mesh.devices.flat[0].device_kind + ' device')} in {processes}"


def describe_devices() -> list[tuple[str, str]]:
    connect()
    return [("jax", jax.__version__), ("devices", describe_mesh(make_mesh()))]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _integer(*names: str) -> int:
    text = next((os.environ[name] for name in names if name in os.environ), "")
    if not text.isdecimal():
        raise UserError(f"the environment variable {names[-1]} must be a whole number, not '{text}'.")
    return int(text)


def _has_tpu() -> bool:
    chips = Path("/dev/accel0").exists() or Path("/dev/vfio/0").exists()
    return chips and os.environ.get("JAX_PLATFORMS") != "cpu" and bool(importlib.util.find_spec("libtpu"))
