"""Each loss against a plain calculation with SciPy, one unpadded segment at a time."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from jvo.errors import UserError
from jvo.tasks.sequences import SequencesConfig
from jvo.tasks.sequences.augment import corrupt, mirror
from jvo.tasks.sequences.config import AugmentConfig, LossConfig, TermWeights
from jvo.tasks.sequences.losses import in_label_units, sequence_loss
from jvo.tasks.sequences.model import Estimate

RNG = np.random.default_rng(0)
TRUE = (RNG.normal(size=(3, 6, 6)) * [0.2, 0.1, 0.1, 1, 1, 2] + [0.6, 0, 0, 0, 0, 1]).astype(np.float32)
GUESS, GLOBAL = (TRUE + RNG.normal(0, 0.1, TRUE.shape).astype(np.float32) for _ in range(2))
STEPS, COUNTED = [6, 3, 5], np.array([True, True, False])
VALID = np.arange(6) < np.c_[STEPS]
WEIGHTS = {name: float(index) for index, name in enumerate(vars(TermWeights()), 1)}


@functools.cache
def compiled(convention):
    config = LossConfig(weights=TermWeights(**WEIGHTS))

    def total(guess, poses, true):
        loss = functools.partial(sequence_loss, config, convention)
        two_devices = jax.tree.map(
            lambda x: jnp.stack([x, x]), (Estimate(guess, poses), true, VALID, COUNTED)
        )
        losses, terms = jax.tree.map(lambda x: x[0], jax.vmap(loss, axis_name="data")(*two_devices))
        return losses.sum(), (losses, terms)

    return jax.jit(jax.grad(total, has_aux=True))


def integrate(labels, convention):
    rotations, positions = [Rotation.identity()], [np.zeros(3)]
    for label in labels.astype(float):
        turn, last, local = Rotation.from_euler("YXZ", label[:3]), rotations[-1], convention != "first_frame"
        positions.append(positions[-1] + (last.apply(label[3:]) if local else label[3:]))
        rotations.append(last * turn if local else turn * last)
    return Rotation.concatenate(rotations), np.array(positions)


def vectors(rotations, positions):
    return np.c_[rotations.as_euler("YXZ"), positions]


def benchmark(a, b):
    angles = np.angle(np.exp(1j * (a - b)[:, :3]))
    return 100 * np.mean(angles**2) + np.mean((a - b)[:, 3:] ** 2)


def expected_terms(guess, poses, true, convention):
    (R, t), (R_true, t_true) = integrate(guess, convention), integrate(true, convention)

    def composed(labels, span):
        runs = (labels[start : start + span] for start in range(len(labels) - span + 1))
        return np.array([vectors(*integrate(run, convention))[-1] for run in runs])

    near = cdist(t_true, t_true) <= 6
    return {
        "steps": benchmark(guess, true),
        "absolute": 10 * np.abs(guess - true)[:, :3].mean() + np.abs(guess - true)[:, 3:].mean(),
        "poses": benchmark(vectors(R, t), vectors(R_true, t_true)),
        "matrices": 100 * np.mean((R.as_matrix() - R_true.as_matrix()) ** 2) + np.mean((t - t_true) ** 2),
        "global_output": benchmark(poses, vectors(R_true, t_true)[1:]),
        "spans": sum(benchmark(composed(guess, s), composed(true, s)) for s in (1, 2, 4) if s <= len(true)),
        "loop": np.mean((near * (cdist(t, t) - cdist(t_true, t_true))) ** 2),
        "distances": np.mean((np.linalg.norm(t - t_true, axis=1) + 100 * (R_true * R.inv()).magnitude())[1:]),
    }


@pytest.mark.parametrize("convention", ["frame_to_frame", "first_frame"])
def test_terms_equal_their_definitions_and_padding_has_no_gradient(convention):
    gradient, (losses, terms) = compiled(convention)(GUESS, GLOBAL, TRUE)
    rmse = np.sqrt(np.mean([np.mean((GUESS - TRUE)[row, : STEPS[row]] ** 2) for row in (0, 1)]) + 1e-7)
    for row, steps in enumerate(STEPS):
        expected = expected_terms(GUESS[row, :steps], GLOBAL[row, :steps], TRUE[row, :steps], convention)
        expected["rmse"] = rmse
        assert {name: terms[f"{name}_term"][row] for name in WEIGHTS} == pytest.approx(expected, rel=1e-3)
        assert losses[row] == pytest.approx(sum(WEIGHTS[name] * expected[name] for name in WEIGHTS), rel=1e-3)
        assert terms["benchmark_loss"][row] == pytest.approx(expected["steps"], rel=1e-4)
    assert not np.asarray(gradient)[~VALID].any()


def test_gradients_are_finite_when_a_still_camera_is_guessed_exactly():
    gradient, (_, terms) = compiled("first_frame")(*[np.zeros_like(TRUE)] * 3)
    assert np.isfinite(gradient).all()
    assert max(value.max() for value in terms.values()) == pytest.approx(1e-7**0.5)


def test_weights_change_a_preset_and_impossible_losses_are_refused():
    config = LossConfig(preset="LoopedEulerGlobalRelativeMSELoss", weights=TermWeights(poses=0, spans=0.5))
    assert config.terms == {"steps": 1, "loop": 1, "spans": 0.5}
    with pytest.raises(UserError, match="leaves no term"):
        LossConfig(weights=TermWeights(steps=0))
    with pytest.raises(UserError, match="SelfAttentionVO has none"):
        SequencesConfig(loss=LossConfig(preset="EulerSeparateGlobalRelativeMSELoss"))


def augmented(change):
    frames = np.random.default_rng(0).normal(size=(3, 8, 12, 3)).astype(np.float32)
    keys = jax.random.split(jax.random.key(0), 200)
    return frames, jax.device_get(jax.jit(jax.vmap(lambda key: change(key, frames)))(keys))


def test_cutout_is_switched_for_a_segment_and_placed_for_a_frame():
    frames, cut = augmented(functools.partial(corrupt, config=AugmentConfig(cutout=0.5)))
    assert ((cut == frames) | (cut == 0)).all()
    holes = (cut == 0).all(-1)
    areas = holes.sum((2, 3))
    on = areas.any(1)
    assert 70 < on.sum() < 130
    assert (areas[on].min(), areas[on].max()) == (2 * 3, 4 * 6)  # Clipped at a corner, and whole.
    assert (holes[on, 0] != holes[on, 1]).any((1, 2)).mean() > 0.9


def test_colour_draws_brightness_saturation_and_contrast_from_their_ranges():
    frames, changed = augmented(functools.partial(corrupt, config=AugmentConfig(colour=1)))
    brightness = (changed - frames).mean((2, 3, 4))
    contrast = changed.mean(-1).std((2, 3)) / frames.mean(-1).std((1, 2))
    saturation = changed.std(-1).mean((2, 3)) / frames.std(-1).mean((1, 2)) / contrast
    ranges = [(values.min(), values.max()) for values in (brightness, saturation, contrast)]
    np.testing.assert_allclose(ranges, [(-0.5, 0.5), (0, 2), (0.5, 1.5)], atol=0.03)


def test_frames_and_labels_are_mirrored_together():
    frames, (flipped, labels) = augmented(lambda key, frames: mirror(key, frames, jnp.ones((2, 6)), 0.5))
    on = labels[:, 0, 0] < 0
    assert 70 < on.sum() < 130
    assert (flipped[on] == frames[:, :, ::-1]).all() and (flipped[~on] == frames).all()


def test_an_estimate_is_brought_to_the_scale_of_a_monocular_path_and_not_to_that_of_metres():
    shrunk = TRUE * np.float32([1, 1, 1, 0.1, 0.1, 0.1])
    shrunk[1, 3:] = 99  # Padding.
    arguments = Estimate(shrunk, shrunk), TRUE, np.array([4, 4, 0]), VALID
    found = jax.jit(jax.vmap(in_label_units, axis_name="data"))(*jax.tree.map(lambda x: x[None], arguments))
    for vectors in found:
        np.testing.assert_allclose(vectors[0][VALID], np.r_[TRUE[:2], shrunk[2:]][VALID], rtol=1e-4)
