"""A tiny run of each task, and an export, as a release wrote them. These folders are never remade.

Beside each run, `<task>.npz` has inputs and the outputs that the run gave for them then.
"""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

from jvo.errors import UserError
from jvo.nn.layers import GroupNorm
from jvo.tasks import load_run
from jvo.training import export_model
from jvo.training.export import onnx
from jvo.training.export.program import make_program

STORED = Path(__file__).parent / "stored"
RUNS = sorted(path.parent for path in STORED.glob("*/*/run.json"))
WITHOUT_JVO = """
import json, os, pathlib, sys
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # TensorFlow has an XLA of its own.
sys.modules["jvo"] = None
import jax, numpy as np, tensorflow as tf

for folder in map(pathlib.Path, sys.argv[1:]):
    described = json.loads((folder / "export.json").read_text())
    model = folder / described["model"]
    if described["format"] == "stablehlo":
        call = jax.export.deserialize(bytearray(model.read_bytes())).call
    else:
        call = (loaded := tf.saved_model.load(str(model))).predict
    np.savez(folder / "outputs.npz", **call(dict(np.load(folder / "inputs.npz"))))
"""


def stored_arrays(run, side):
    with np.load(run.with_suffix(".npz")) as arrays:
        return {name.removeprefix(side): x for name, x in arrays.items() if name.startswith(side)}


def predicting(function):
    """A stored run of a toy task, whose output is `function` of its three inputs."""
    predictor = load_run(STORED.parents[1] / "training/stored/format1")
    task = predictor.task._replace(predict=lambda params, state, batch, key: function(batch["x"]))
    return dataclasses.replace(predictor, task=task)


@pytest.fixture(scope="module")
def predicted():
    """By run, what its task's own `predict` gives for each stored input."""

    def outputs(run):
        predictor, inputs = load_run(run), stored_arrays(run, "in/")
        predict = jax.jit(make_program(predictor).serving.predict or predictor.task.predict)
        seeds = inputs.pop("seed", np.zeros(3, int))
        rows = [
            predict(
                *predictor.local_weights(), {n: x[i : i + 1] for n, x in inputs.items()}, jax.random.key(seed)
            )
            for i, seed in enumerate(seeds)
        ]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *rows)

    return {run: outputs(run) for run in RUNS}


def test_every_task_has_a_stored_run():
    from jvo.tasks.loading import built_in_configs

    assert {run.name for run in RUNS} == set(built_in_configs())


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_a_stored_run_predicts_as_it_did_and_opens_for_training(jvo, run, predicted, tmp_path):
    for name, expected in stored_arrays(run, "out/").items():
        np.testing.assert_allclose(predicted[run][name], expected, atol=1e-4, rtol=1e-4, err_msg=name)
    copy = shutil.copytree(run, tmp_path / "run")
    status, _, error = jvo("--config", copy / "config.yaml", "train.validate=false")
    assert status == 0 and "Resuming" in error, error


def test_exports_match_predict_in_a_process_without_jvo(jvo, predicted, tmp_path):
    runs = {tmp_path / "stored": STORED / "format1/pairs"}
    shutil.copytree(STORED / "format1/pairs-export", tmp_path / "stored")
    for run in RUNS:
        for format in ("stablehlo", "saved_model"):
            runs[out := tmp_path / f"{run.parent.name}-{run.name}-{format}"] = run
            status, _, error = jvo("export", run, "--out", out, "--format", format)
            assert status == 0, error
    for folder, run in runs.items():
        np.savez(folder / "inputs.npz", **stored_arrays(run, "in/"))
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_JVO, *runs], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    for folder, run in runs.items():
        described, outputs = json.loads((folder / "export.json").read_text()), np.load(folder / "outputs.npz")
        assert set(outputs) == set(described["outputs"]) == set(predicted[run])
        for name, values in outputs.items():
            assert ["batch", *values.shape[1:]] == described["outputs"][name]["shape"]
            np.testing.assert_allclose(
                values, predicted[run][name], atol=1e-5, rtol=1e-5, err_msg=f"{folder}"
            )


@pytest.mark.parametrize("name", ["pairs", "keypoints", "watershed"])
def test_an_onnx_export_gives_what_the_release_predicted(name, tmp_path):
    run = STORED / "format1" / name
    model, description = export_model(load_run(run), tmp_path, format="onnx")
    names = list(json.loads(description.read_text())["outputs"])
    found = onnxruntime.InferenceSession(model).run(names, stored_arrays(run, "in/"))
    for name, expected in stored_arrays(run, "out/").items():
        np.testing.assert_allclose(found[names.index(name)], expected, atol=1e-5, rtol=1e-4, strict=True)


@pytest.mark.parametrize("approximate", [True, False])
def test_onnx_has_the_operations_that_its_converter_lacks(approximate, tmp_path):
    x = np.linspace(-3, 3, 30, dtype=np.float32).reshape(-1, 3)
    predictor = predicting(lambda x: {"gelu": jax.nn.gelu(x, approximate), "unit": x.clip(0, 1)})
    model, _ = export_model(predictor, tmp_path, format="onnx")
    found = onnxruntime.InferenceSession(model).run(["gelu", "unit"], {"x": x})
    np.testing.assert_allclose(found, [jax.nn.gelu(x, approximate), x.clip(0, 1)], atol=1e-6)


def test_onnx_keeps_the_axes_of_a_group_norm_after_a_convolution(tmp_path):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 4)).astype(np.float32)
    weights = {"params": {"scale": np.ones(4, np.float32), "bias": np.zeros(4, np.float32)}}

    def normalised(x):
        image = x[:, None, None] * np.float32([1, -2])[:, None]
        maps = jax.lax.conv_general_dilated(
            image, kernel, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        return GroupNorm(2).apply(weights, maps)

    model, _ = export_model(predicting(normalised), tmp_path, format="onnx")
    x = np.float32([[1, 2, -3]])
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(model).run(None, {"x": x})[0], normalised(x), atol=1e-5
    )


def test_an_onnx_export_that_is_wrong_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx, "_clip_to_unit", lambda graph, node, *_: setattr(node, "type", "Relu"))
    with pytest.raises(UserError, match="does not reproduce this model's 'output'"):
        export_model(predicting(lambda x: x.clip(0, 1)), tmp_path, format="onnx")
    assert not list(tmp_path.iterdir())


def test_a_task_of_ones_own_exports_what_it_reads_and_nothing_is_overwritten(jvo, tmp_path):
    run = STORED.parents[1] / "training/stored/format1"
    assert jvo("export", run, "--out", tmp_path, "--platforms", "cpu")[0] == 0
    model = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    for count in (1, 7):
        batch = {"x": np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)}
        np.testing.assert_allclose(model.call(batch)["output"], load_run(run)(batch), atol=1e-6)
    for flags, message in {(): "exists already", ("--platforms", "gpu"): "cannot export for 'gpu'"}.items():
        status, _, error = jvo("export", run, "--out", tmp_path, *flags)
        assert status == 2 and message in error


@pytest.mark.parametrize(
    ("format", "message"), [("saved_model", "uses an LU decomposition"), ("onnx", "has no ONNX form")]
)
def test_a_model_that_the_other_runtime_could_not_run_is_refused(format, message, tmp_path):
    solving = predicting(lambda x: jax.numpy.linalg.inv(jax.vmap(jax.numpy.diag)(x)))
    with pytest.raises(UserError, match=message):
        export_model(solving, tmp_path, format=format)
    assert not list(tmp_path.iterdir())
