"""The ways to run a PyTorch model, of which the fastest is the baseline."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from experiments.benchmark.harness import Contender, Options, Work


class Mode(NamedTuple):
    channels_last: bool
    compiled: bool

    @property
    def device(self) -> str:
        import torch

        return "cuda" if torch.cuda.is_available() else "cpu"

    def place(self, value: Any) -> Any:
        """A module or a tensor, on the device and in this mode's layout."""
        import torch

        images = not isinstance(value, torch.Tensor) or value.ndim == 4
        layout = {"memory_format": torch.channels_last} if self.channels_last and images else {}
        return value.to(self.device, **layout)

    def wrap(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        import torch

        if self.device == "cuda":  # As JAX has them.
            torch.set_float32_matmul_precision("high")
            torch.backends.cudnn.benchmark = True
        return torch.compile(fn) if self.compiled else fn

    def precision(self, options: Options) -> contextlib.AbstractContextManager[Any]:
        import torch

        return torch.autocast(self.device, torch.bfloat16, enabled=options.precision == "bfloat16")

    def wait(self) -> None:
        import torch

        if self.device == "cuda":
            torch.cuda.synchronize()

    def training(self, network: Any, optimizer: Any, loss: Callable[..., Any], *example: Any) -> Work:
        """One update a call, which passes its arguments to `loss`."""
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter:
            loss(*example).backward()
        tuned = self.wrap(loss)

        def call(*inputs: Any, wait: bool = True) -> None:
            optimizer.zero_grad()
            tuned(*inputs).backward()
            optimizer.step()
            if wait:
                self.wait()

        return Work(call, 1, counter.get_total_flops(), sum(x.numel() for x in network.parameters()))


MODES = {"eager": Mode(False, False), "channels-last": Mode(True, False), "compiled": Mode(True, True)}


def in_every_mode(make: Callable[[Mode, Options], Work]) -> dict[str, Contender]:
    return {f"PyTorch, {name}": functools.partial(make, mode) for name, mode in MODES.items()}
