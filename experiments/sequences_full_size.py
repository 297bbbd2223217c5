"""Time and peak memory of the full-size DeepVO and SelfAttentionVO, beside the same models in PyTorch.

    python experiments/sequences_full_size.py [--batch-size N]

Each runs in a process of its own, on random 608x184 frames: Adagrad steps on segments of 7 frames, and then
windows of 30. A time is that of the second call. Memory is the process's peak resident size, so this measures
the CPU. It needs about 8 GB.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

MODELS = ("DeepVO", "SelfAttentionVO")
SEGMENT, WINDOW, SIZE = 7, 30, (184, 608)
_Calls = tuple[int, Callable[[], Any], Callable[[], Any]]  # The parameters, a step and a window.


def frames_of(batch_size: int, length: int) -> np.ndarray:
    return np.random.default_rng(0).integers(256, size=(batch_size, length, *SIZE, 3), dtype=np.uint8)


def ours(model: str, batch_size: int) -> _Calls:
    import jax

    from jvo.tasks import load_experiment
    from jvo.training.devices import make_mesh
    from jvo.training.optimizer import make_optimizer
    from jvo.training.step import Recipe, TrainState, compile_step, trainable
    from jvo.tree import leaves_by_path, num_parameters

    jax.config.update("jax_platforms", "cpu")
    task, config = load_experiment("configs/sequences/kitti.yaml", [f"task.model.preset={model}"])
    mesh, schedule = make_mesh(), lambda _: np.float32(config.train.optimizer.learning_rate)
    shapes = jax.eval_shape(task.init, jax.random.key(0), None)[0]
    optimizer = make_optimizer(config.train.optimizer, schedule, list(leaves_by_path(shapes)))

    def batch(size: int, length: int) -> dict[str, np.ndarray]:
        valid, labels = np.ones((size, length - 1), bool), np.zeros((size, length - 1, 6), np.float32)
        return {
            "frames": frames_of(size, length),
            "valid": valid,
            "source": np.zeros(size, int),
            "labels": labels,
        }

    def start(key: Any) -> TrainState:
        params, model_state = task.init(key, None)
        return TrainState(np.int32(0), params, model_state, optimizer.init(trainable(params, frozenset())))

    state = jax.jit(start, out_shardings=jax.NamedSharding(mesh, jax.P()))(key := jax.random.key(0))
    step, predict = compile_step(Recipe(task, optimizer, schedule), mesh), jax.jit(task.predict)
    segments, window = batch(batch_size, SEGMENT), batch(1, WINDOW)

    def train() -> float:
        nonlocal state
        state, output = jax.block_until_ready(step(state, segments, np.zeros(1, np.int32)))
        return float(output.scalars["loss"])

    def test() -> np.ndarray:
        return np.asarray(predict(state.params, state.model_state, window, key)["labels"])

    return num_parameters(state.params), train, test


def peer(model: str, batch_size: int) -> _Calls:
    import torch
    from torch import nn

    layers, inputs, attends = [], 6, model == "SelfAttentionVO"
    widths = (64, 128, 256, 256, 512, 512, 512, 512, 1024)
    for size, stride, width in zip((7, 5, 5, *[3] * 6), (2, 2, 2, 1, 2, 1, 2, 1, 2), widths, strict=True):
        layers += [nn.Conv2d(inputs, inputs := width, size, stride, size // 2, bias=False)]
        layers += [nn.BatchNorm2d(width), nn.LeakyReLU(0.1), nn.Dropout(0.5 if width == 1024 else 0.2)]
    encoder, core = nn.Sequential(*layers, nn.Flatten()), nn.LSTM(30720, 1000, 2, True, True, 0, attends)
    stack = nn.ModuleList(nn.MultiheadAttention(2000, 8, 0.65, batch_first=True) for _ in range(3 * attends))
    drop, leaky = nn.Dropout(), nn.LeakyReLU(0.1)
    head = nn.Sequential(nn.Linear(2000, 256), leaky, nn.Linear(256, 6)) if attends else nn.Linear(1000, 6)
    whole = nn.ModuleList([encoder, core, stack, drop, head])
    optimizer = torch.optim.Adagrad(whole.parameters(), 5e-4)
    segments, window = frames_of(batch_size, SEGMENT), frames_of(1, WINDOW)

    def forward(frames: np.ndarray) -> Any:
        x = torch.from_numpy(frames) / 255
        x = torch.cat([x[:, :-1], x[:, 1:]], -1).flatten(0, 1).permute(0, 3, 1, 2)  # Channels last in memory.
        x = drop(core(encoder(x).unflatten(0, (len(frames), -1)))[0])
        for attend in stack:
            x = leaky(drop(attend(x, x, x, need_weights=False)[0]))
        return head(x)

    def train() -> float:
        whole.train()
        (loss := forward(segments).square().mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    @torch.no_grad()
    def test() -> np.ndarray:
        whole.eval()
        return forward(window).numpy()

    return sum(weight.numel() for weight in whole.parameters()), train, test


def measure(parameters: int, *calls: Callable[[], Any]) -> list[float]:
    seconds = []
    for call in calls:
        call()
        start = time.perf_counter()
        assert np.isfinite(call()).all()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [parameters, *seconds, peak / 1e9]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--batch-size", type=int, default=1)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        make, model = {"jvo": ours, "torch": peer}[arguments.one[0]], arguments.one[1]
        print(json.dumps(measure(*make(model, arguments.batch_size))))
        return
    print("| model | parameters | step (s) | window (s) | memory (GB) |\n|---|---|---|---|---|")
    for model in MODELS:
        command = [sys.executable, __file__, f"--batch-size={arguments.batch_size}", "--one"]
        own, other = (
            json.loads(subprocess.check_output([*command, side, model])) for side in ("jvo", "torch")
        )
        assert own[0] == other[0], "the two models differ"
        cells = [f"{a:.2f} ({a / b:.2f} of PyTorch's)" for a, b in zip(own[1:], other[1:], strict=True)]
        print(f"| {model} | {own[0]:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
