"""The hardware, and how fast it multiplies matrices: the limit of any training step."""

import os
import platform
import re
from pathlib import Path

from experiments.benchmark.harness import Options, Timing, Work, measure_alone


def survey(options: Options) -> tuple[str, float]:
    """A description, and the most operations a second that JAX or NumPy reached in any round."""
    brief = options._replace(seconds=min(options.seconds, 0.5))
    peak_flops = max(max(measure_alone(products, brief).rates) for products in (jax_products, numpy_products))
    return measure_alone(description, options._replace(rounds=1, seconds=0)).note, peak_flops


def jax_products(options: Options) -> Work:
    """Its items are floating-point operations, on all devices at once."""
    import jax
    import jax.numpy as jnp

    devices = jax.local_devices()
    size = 64 if options.small else 2048 if devices[0].platform == "cpu" else 8192
    squares = [jax.device_put(jnp.ones((size, size), options.precision), device) for device in devices]
    square = jax.jit(lambda x: x @ x)
    return Work(lambda: jax.block_until_ready([square(x) for x in squares]), 2 * size**3 * len(devices))


def numpy_products(options: Options) -> Work:
    import numpy as np

    size = 64 if options.small else 2048
    x = np.ones((size, size), np.float32)
    return Work(lambda: x @ x, 2 * size**3)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{cores} cores of {named[1] if named else platform.machine()}"


def description(options: Options) -> Work:
    """A contender, so that the accelerator is opened in a process that ends before the rows start."""
    import jax

    devices, text = jax.local_devices(), processor()
    if devices[0].platform != "cpu":
        text += f", {len(devices)} x {devices[0].device_kind}"
    return Work(lambda: Timing(1.0, note=f"{text}; JAX {jax.__version__}; {options.precision}"), 1)
