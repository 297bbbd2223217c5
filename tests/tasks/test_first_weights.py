"""Each recipe's first weights have the law that its original's framework gives the same layer."""

import jax
import numpy as np
import pytest
from scipy.stats import ks_2samp

from jvo.data import Cursor
from jvo.data.pipeline import first_batch
from jvo.tasks import load_experiment
from jvo.tasks.pairs import ModelConfig, PairsConfig, network
from jvo.tree import leaves_by_path

torch = pytest.importorskip("torch")
nn, pytestmark = torch.nn, pytest.mark.slow


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check(init, expected):
    """`expected` has weights from the other framework by path. Only those leaves are compiled."""
    chosen = jax.jit(
        lambda key: {path: x for path, x in leaves_by_path(init(key)[0]).items() if path in expected}
    )
    ours = chosen(jax.random.key(0))
    for path, theirs in expected.items():
        theirs = np.ravel(theirs.detach() if torch.is_tensor(theirs) else theirs)
        assert ks_2samp(np.ravel(ours[path]), theirs).pvalue > 1e-4, path


def check_recipe(recipe, overrides, expected, *, needs_batch=True):
    task, _ = load_experiment(f"configs/{recipe}.yaml", overrides)
    batch = first_batch(task.dataset("val", Cursor(0, 2))) if needs_batch else None
    check(lambda key: task.init(key, batch), expected)


def layers(modules):
    return {
        f"{path}/{ours}": getattr(module, theirs)
        for path, module in modules.items()
        for ours, theirs in (("kernel", "weight"), ("bias", "bias"))
        if getattr(module, theirs) is not None
    }


def check_pairs(model, expected):
    config = PairsConfig(width=32, height=32, model=model)
    check(
        lambda key: network.init(config, key, ["depth", "action"], np.zeros((3, 4))),
        {f"regressor/{path}": weights for path, weights in expected.items()},
    )


def test_the_pair_models_start_as_pytorchs():
    stem, block = nn.Conv2d(8, 32, 7, bias=False), nn.Conv2d(32, 64, 3, bias=False)
    modules = {"encoder/conv1": stem, "encoder/layer2_0/conv1": block, "fc_1_1": nn.Linear(528, 512)}
    check_pairs(ModelConfig(), layers(modules) | {"action_embedding": nn.Embedding(3, 16).weight})


def test_the_standard_encoders_start_as_timms(timm):
    resnet, regnet = timm.create_model("resnet18"), timm.create_model("regnety_016").s1.b1
    check_pairs(
        ModelConfig(width=64, groups=None), layers({"encoder/layer2_0/conv1": resnet.layer2[0].conv1})
    )
    modules = {"encoder/s1_b1/conv2_conv": regnet.conv2.conv, "encoder/s1_b1/se_fc1": regnet.se.fc1}
    scales = {
        f"encoder/s1_b1/{name}_bn/scale": getattr(regnet, name).bn.weight for name in ("conv1", "conv3")
    }
    check_pairs(ModelConfig(network="regnety_016"), layers(modules) | scales)


def test_the_sequence_models_start_as_pytorchs():
    lstm, attention = nn.LSTM(256, 64, 2), nn.MultiheadAttention(128, 8)
    modules = {
        "encoder/conv3/conv": nn.Conv2d(32, 64, 5),
        "attention/attend1/out_proj": attention.out_proj,
        "head/hidden": nn.Linear(128, 64),
        "snail_blocks/mod1_block0_conv1": nn.Conv1d(128 + 48, 32, 2),
    }
    expected = {
        f"bilstm/{name}": getattr(lstm, name) for name in ("weight_ih_l0", "weight_hh_l1", "bias_hh_l0")
    }
    expected["attention/attend1/in_proj_weight"] = attention.in_proj_weight
    keys = "task.model={scale: 0.25, hidden: 64, batch_norm: false, core: [bilstm, attention, snail_blocks]}"
    check_recipe(
        "sequences/kitti",
        [keys, "task={width: 64, height: 32}"],
        expected | layers(modules),
        needs_batch=False,
    )


def test_the_video_predictor_starts_as_blox_leaves_it():
    cell, cost = nn.LSTMCell(64, 64), nn.Linear(256, 128)
    nn.init.xavier_normal_(cost.weight), nn.init.zeros_(cost.bias)
    biases = (
        (cell.bias_ih + cell.bias_hh).detach().index_fill(0, torch.arange(64, 128), 2 - 1)
    )  # `LSTM` adds 1.
    modules = {
        "encoder/conv1": nn.Conv2d(16, 32, 4, bias=False),
        "encoder/output": nn.Conv2d(64, 128, 4),
        "decoder/input": nn.ConvTranspose2d(128, 64, 4, bias=False),
        "decoder/output": nn.Conv2d(16, 30, 4),
        "predictor/layer0/prior/input": nn.Conv2d(256, 128, 3),
        "predictor/layer0/merge0": nn.Linear(128, 64),
        "predictor/layer0/lstm/output": nn.Linear(64, 128),
        "predictor/evidence/conv1": nn.Conv1d(128, 128, 3),
        "cost_model/input": cost,
    }
    gates = {
        "predictor/layer0/lstm/gates0/kernel": cell.weight_hh,
        "predictor/layer0/lstm/gates0/bias": biases,
    }
    keys = "task={length: 7, maze: {rooms: 2}, model: {lstm_width: 64, lstm_layers: 1, mlp_layers: 0}}"
    check_recipe("prediction/9-rooms", [keys], layers(modules) | gates)


def test_the_watershed_network_starts_as_tensorflow_1s():
    initialisers = pytest.importorskip("tensorflow").compat.v1.initializers
    expected = {
        "backbone/layer1_0/conv1/kernel": initialisers.he_normal(seed=0)((3, 3, 64, 64)),
        "decoder/tap_4/kernel": initialisers.glorot_uniform(seed=0)((1, 1, 64, 256)),
        "decoder/tap_4/bias": np.zeros(256),
        "head_energy_1/kernel": initialisers.glorot_uniform(seed=0)((1, 1, 256, 20)),
    }
    keys = "task={root: null, scores: {train: 2, val: 2, test: 2}, model: {depth: 10, stages: 1}}"
    check_recipe("watershed/deepscores", [keys], expected)


def test_the_keypoint_heads_start_as_mxnets():
    """Its `Normal()` has a deviation of 0.01, and leaves biases at 0."""
    expected = {"lateral_4/kernel": 0.01 * torch.randn(10_000), "refine_4_heat_out/bias": np.zeros(24)}
    keys = "task={root: null, size: 32, model: {backbone: small, pretrained: null, contexts: 0}}"
    check_recipe("keypoints/pyramid-v3", [keys], expected)
