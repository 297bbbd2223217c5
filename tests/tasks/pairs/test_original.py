"""The original's configs, flags and checkpoints, through the command line."""

import argparse
import json
from pathlib import Path

import jax
import numpy as np
import pytest

from jvo.cli import train
from jvo.cli.run_flags import experiment_from_flags
from jvo.config.settings import flatten
from jvo.errors import UserError
from jvo.support.plain_yaml import format_yaml, parse_yaml
from jvo.tasks import load_run
from jvo.tasks.pairs.original.formulas import tabulate
from jvo.training.storage import checkpoints
from jvo.tree import num_parameters

ORIGINAL = Path(__file__).with_name("original.yaml")


@pytest.fixture
def config_file(tmp_path):
    """The paper's config, merged with a second file that holds some changes."""

    def write(changes):
        (tmp_path / "changes.yaml").write_text(format_yaml({"log_dir": str(tmp_path), **changes}))
        return f"{ORIGINAL},{tmp_path / 'changes.yaml'}"

    return write


def both(changes):
    return {f"{split}.dataset.{key}": value for split in ("train", "val") for key, value in changes.items()}


def experiment(files, *flags):
    train.add_arguments(parser := argparse.ArgumentParser())
    return experiment_from_flags(parser.parse_args(["--config-file", files, *flags]))


def translated(files, *flags):
    task, config = experiment(files, *flags)
    return flatten(task.config), config.train


def test_the_papers_config(config_file):
    task, train = translated(config_file({}))
    assert (train.steps, train.batch_size, train.patience, train.keep_last) == (
        "100 epochs",
        16 * 4,
        15,
        "all",
    )
    assert (train.optimizer.learning_rate, train.optimizer.warmup) == (1e-4, 1999)
    assert (task["splits.train.swap_turns"], task["splits.val.swap_turns"]) == (True, False)
    assert (task["augment.flip"], task["augment.swap"], task["root"]) == (
        0.5,
        0,
        str(Path.cwd() / "data/gibson"),
    )


def test_flags_change_what_they_name_and_no_more(config_file):
    flags = "--num-dataset-items=9", "--invert-rotations-val", "--not-use-turn-left", "--not-use-rgb"
    plain, task = translated(config_file({}))[0], translated(config_file({}), *flags)[0]
    in_both = {
        f"splits.{split}.{key}": value
        for split in ("train", "val")
        for key, value in [("limit", 9), ("skip_left", True)]
    }
    assert task == plain | in_both | {"splits.val.swap_turns": True, "inputs.colour": "none"}


def test_the_other_options(config_file):
    transforms = {
        "Crop.rank": 1,
        "ToGray.params.depth_mask": True,
        "DiscretizeDepth.params": {"min_depth": 0, "max_depth": 0.5},
    }
    changes = both({f"transforms.{key}": value for key, value in transforms.items()}) | {
        "model.type": "VONetSMP",
        "model.params.encoder.params.weights": "imagenet",
        "loss.type": "HuberLoss",
        "schedulers.lr": {"type": "MultiStepLR", "params": {"milestones": [3], "gamma": 0.5}},
        "train.loader.params.sampler": "ImbalancedDatasetSampler",
        "train.dataset.augmentations.DepthNoise.params.noise_multiplier": 2,
        "tb_dir": "left/by/a/run",
    }
    task, train = translated(config_file(changes))
    expected = {
        "inputs.crop": True,
        "inputs.colour": "masked_grey",
        "inputs.bins.count": 5,
        "inputs.bins.high": 0.5,
    }
    expected |= {"model.groups": None, "model.pretrained": "timm/resnet18.a1_in1k", "loss.penalty": "huber"}
    assert task.items() >= (expected | {"balanced": True, "augment.depth_noise": 2}).items()
    assert (train.optimizer.milestones, train.optimizer.milestone_factor) == (("3 epochs",), 0.5)


def test_the_online_trainer_and_a_formula(config_file):
    changes = {"trainer.type": "OnlineDatasetTrainer", "train.dataset.type": "HSimDataset", "epochs": 3}
    changes |= {"train.loader.params.multiprocessing_context": "forkserver"}
    changes |= {"train.batch_buffer.params": {"buffer_max_num_batches": 10, "batch_size": 2}}
    changes |= {
        "schedulers.lr": {
            "type": "LambdaLR",
            "params": {"lr_lambda": "lambda e: 0.5 ** e if e < 2 else max(e, 7)"},
        }
    }
    task, train = translated(config_file(changes))
    assert (task["online.buffer"], task["online.pairs_per_epoch"], train.batch_size) == (20, 2000 * 8, 8)
    assert train.optimizer.epoch_factors == (1, 0.5, 7)


@pytest.mark.parametrize(
    "text", ["lambda e: __import__('os')", "lambda e: e.real", "lambda e: 9**9**9", "0.5", "lambda e: 1/e"]
)
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(ValueError, match=r"worked out|not a lambda"):
        tabulate(text, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optim.params.learning_rte": 1}, "changes.yaml:2: optim.params.learning_rte is not a config key"),
        ({"stopper.params.patiense": 1}, "Did you mean 'patience'"),
        ({"optim.params.lr": "fast"}, "changes.yaml:2: .*must be a number"),
        ({"model.type": "VONetV9"}, "must be 'VONet'"),
        ({"train.dataset.transforms.Blur.rank": 1}, "Blur is unknown"),
        ({"val.dataset.transforms.Crop.rank": 1}, "differ from those of `train`"),
    ],
)
def test_a_mistake_is_named(config_file, changes, message):
    with pytest.raises(UserError, match=message):
        translated(config_file(changes))


@pytest.mark.parametrize("bins_rank", [2, 4])
def test_frames_stored_at_the_models_size_agree_with_frames_resized_to_it(tmp_path, bins_rank):
    def translate(size):
        original = parse_yaml(ORIGINAL.read_text(), "")
        shared = {"Normalize": {"rank": 1}, "DiscretizeDepth": {"rank": bins_rank}}
        original["train"]["dataset"]["transforms"] = shared
        original["val"]["dataset"]["transforms"] = shared | {"Resize": {"rank": 3, "params": {"size": size}}}
        (tmp_path / "original.yaml").write_text(json.dumps(original))
        return translated(str(tmp_path / "original.yaml"))[0]

    task = translate([180, 320])
    assert (task["width"], task["height"], task["inputs.bins.before_resize"]) == (320, 180, bins_rank < 3)
    with pytest.raises(UserError, match=r"val\.dataset\.transforms\.Resize differs from in_height"):
        translate([90, 160])


def test_the_papers_config_trains_on_both_layouts(jvo, config_file, generated, tmp_path):
    """Narrowed, since compiling and running the published size takes minutes. Only its shapes are traced."""
    changes = both({"params.data_root": str(generated), "params.environment_dataset": "resized"})
    task = experiment(config_file(changes))[0]
    assert num_parameters(jax.eval_shape(task.init, jax.random.key(0), None)[0]) == 4_244_346
    changes |= {"epochs": 2, "train.loader.params.batch_size": 1, "optim.params.weight_decay": 0.1}
    keys = f"task.splits.val.folder={generated}/full/val", "task={width: 48, height: 32}"
    keys += ("task.model={width: 4, groups: 2, hidden: [8, 8]}",)
    status, _, err = jvo("--config-file", config_file(changes), "--num-dataset-items", 4, *keys)
    assert status == 0 and "'val' is cut to a uniform sample of 4 pairs" in err
    assert parse_yaml((tmp_path / "vo/config.yaml").read_text(), "")["task"]["name"] == "pairs"
    first, second = (checkpoints.load_weights(tmp_path / "vo", step)[0]["regressor"] for step in (1, 2))
    assert (first["action_embedding"] == second["action_embedding"]).all()
    assert (first["fc_2_1"]["bias"] != second["fc_2_1"]["bias"]).all()
    results = json.loads((tmp_path / "vo/results.json").read_text())
    assert "rotation_mae_move_forward" in results["baselines"]["action_mean"]
    row = json.loads((tmp_path / "vo/metrics.jsonl").read_text().splitlines()[-2])
    errors = [x for name, x in row.items() if name.startswith("rotation_mae_")]
    assert row["split"] == "train" and min(errors) - 1e-6 <= row["rotation_mae"] <= max(errors) + 1e-6


def test_an_old_checkpoint_imports_and_fine_tunes(jvo, config_file, generated, tmp_path):
    torch = pytest.importorskip("torch")
    from tests.tasks.pairs.reference import VONet

    stored = VONet(1, 18, (8, 32, 48)).state_dict()
    size = {"model.params.encoder.params.in_height": 32, "model.params.encoder.params.in_width": 48}
    changes = both(
        {
            "params.data_root": str(generated),
            "params.environment_dataset": "resized",
            "transforms.Resize.params.size": [32, 48],
        }
    )
    changes |= size | {"model.type": "VONet", "epochs": 1, "train.loader.params.batch_size": 1}

    def imported(tensors, name, changes=changes):
        torch.save(tensors, tmp_path / "weights.pt")
        return jvo(
            "import", tmp_path / "weights.pt", "--config-file", config_file(changes), "--out", tmp_path / name
        )

    wrong = {**stored, "extra": torch.ones(1), "fc.2.1.bias": torch.ones(5)}
    del wrong["encoder.bn1.running_var"]
    status, _, err = imported(wrong, "bad")
    assert status == 2 and not (tmp_path / "bad").exists()
    assert (
        "Missing: encoder.bn1.running_var. Left over: extra. Of the wrong shape: fc.2.1.bias is (5,)" in err
    )
    assert "holds Python objects" in imported({"w": argparse.Namespace()}, "bad")[2]

    habitat = VONet(3, 18, (8, 32, 48)).state_dict()
    renames = {"encoder.": "encoder.0.", "compression.0.": "encoder.1.", "compression.1.": "encoder.2."}
    old = {
        "module." + next((key.replace(a, b) for a, b in renames.items() if key.startswith(a)), key): v
        for key, v in habitat.items()
    }
    assert imported(old, "old", changes | {"model.type": "VONetV3"})[0] == 0
    scale = load_run(tmp_path / "old").params["regressor"]["compression_1"]["scale"]
    np.testing.assert_array_equal(scale, habitat["compression.1.weight"])

    assert imported(stored, "vo")[0] == 0
    assert "holds a run already" in imported(stored, "vo")[2]
    assert "holds imported weights" in jvo("--config-file", config_file(changes))[2]
    changes |= {"experiment_name": "tuned", "model.pretrained_checkpoint": str(tmp_path / "weights.pt")}
    assert jvo("--config-file", config_file(changes), "--num-dataset-items", 4)[0] == 0
    before, after = load_run(tmp_path / "vo"), load_run(tmp_path / "tuned")
    assert (
        0
        < np.abs(
            before.params["regressor"]["fc_2_1"]["kernel"] - after.params["regressor"]["fc_2_1"]["kernel"]
        ).max()
        < 1e-6
    )
    means = [run.model_state["batch_stats"]["regressor"]["encoder"]["bn1"]["mean"] for run in (before, after)]
    assert not np.allclose(*means)
