"""The benchmark's arithmetic, and that its PyTorch pair model is jvo's."""

import functools

import jax
import numpy as np
import pytest

from experiments.benchmark import machine, pairs, tables
from experiments.benchmark.__main__ import main
from experiments.benchmark.harness import Options, Row, compare
from experiments.tests.contenders import steady
from jvo.config.schema import build
from jvo.tasks import load_experiment
from jvo.tasks.pairs import PairsConfig, network


def taking(seconds, parameters=None):
    return functools.partial(steady, seconds, parameters)


@pytest.mark.parametrize("alternate", [True, False])
def test_the_ratio_is_to_the_fastest_baseline_and_a_miss_is_shown(alternate, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(machine, "survey", lambda options: ("a machine", 200.0))
    row = Row("Work", "pairs", 2.5, taking(1), {"slow": taking(5), "fast": taking(2)})
    tables.print_comparisons([row], Options(tmp_path, rounds=2, seconds=0, alternate=alternate))
    cells = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert cells[1:6] == ["fast", "10 / 5 pairs/s", "**2.00** (2.00 to 2.00)", "2.5, missed", "50% / 25%"]
    assert cells[7:] == ["3.0 / 3.0", "slow 2"]


def test_scaling_gives_the_factor_in_time(tmp_path, capsys):
    tables.print_scaling({"Work": (taking(2), taking(30))}, Options(tmp_path, rounds=1, seconds=0))
    assert capsys.readouterr().out.splitlines()[-1].startswith("| Work | 2 / 30 | 15.0 |")


def test_a_baseline_of_another_size_and_an_unknown_row_are_refused(tmp_path, capsys):
    with pytest.raises(RuntimeError, match="7 parameters, not 8"):
        compare(
            Row("", "", 1, taking(1, 7), {"baseline": taking(1, 8)}), Options(tmp_path, rounds=1, seconds=0)
        )
    with pytest.raises(SystemExit):
        main(["pair-stop"])
    assert "pair-step" in capsys.readouterr().err


def test_the_pytorch_pair_model_predicts_what_jvo_does():
    torch = pytest.importorskip("torch")
    from experiments.benchmark.pairs_torch import PairNetwork, stack_frames

    torch.manual_seed(0)
    task = load_experiment(pairs.CONFIG, ["task.height=32", "task.width=48"])[0]
    config = build(PairsConfig, task.config, key="task", elsewhere=["name"])
    baseline, batch = PairNetwork(32, 48).eval().requires_grad_(False), pairs.random_pairs(2, 32, 48)

    def normed(layers, conv, norm):
        kernel, scale, bias = (weight.numpy() for weight in layers.parameters())
        return {conv: {"kernel": kernel.transpose(2, 3, 1, 0)}, norm: {"scale": scale, "bias": bias}}

    encoder = normed(baseline.encoder[0], "conv1", "bn1")
    for place, block in enumerate(baseline.encoder[3:11]):
        weights = normed(block.main[0], "conv1", "bn1") | normed(block.main[2], "conv2", "bn2")
        skip = normed(block.skip, "downsample_0", "downsample_1") if place in (2, 4, 6) else {}
        encoder[f"layer{place // 2 + 1}_{place % 2}"] = weights | skip
    head = {
        f"fc_{i}_1": {"kernel": fc.weight.numpy().T, "bias": fc.bias.numpy()}
        for i, fc in enumerate(baseline.head)
    }
    regressor = head | normed(baseline.encoder[11], "compression_0", "compression_1")
    params = {"regressor": regressor | {"encoder": encoder, "action_embedding": baseline.embedding.numpy()}}
    state = {"inputs": {"depth": 1, "action": 1}, "expected": np.zeros((3, 4), np.float32)}
    ours = jax.jit(functools.partial(network.predict, config))(params, state, batch)["motion"]
    colour, depth, action = (torch.tensor(batch[name]) for name in ("colour", "depth", "action"))
    np.testing.assert_allclose(baseline(stack_frames(colour, depth, True), action.float()), ours, atol=1e-5)
