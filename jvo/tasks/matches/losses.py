"""The pose error that the tracker's bundle adjustment is left with, and the matches' own error."""

import functools

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jvo.geometry.linalg import apply, isotropic, whitening2
from jvo.geometry.projection import project, unproject
from jvo.geometry.rigid import full_precision, invert, local_coordinates
from jvo.nn.plugins import user_loss
from jvo.tasks.matches.config import MatchesConfig
from jvo.tracking.arrays import masked_mean
from jvo.tracking.backend import bundle
from jvo.tracking.backend.pose import LEAST_NOISE
from jvo.tracking.frontend import learned
from jvo.tracking.frontend.matching import Matches
from jvo.training.task import Batch

_FLOOR_PIXELS = 0.03  # A frame that is nearly exact by luck must not rule the logarithm.
_DEGREES_OF_FREEDOM = 2.4**2  # The Student's t whose weights are the tracker's Cauchy weights.


def _corrected(weights: learned.Weights, window: Batch) -> Matches:
    return jax.vmap(functools.partial(learned.correct, weights))(window["evidence"], window["matches"])


def adjusted_poses(weights: learned.Weights, window: Batch, iterations: int) -> Float[Array, "later 4 4"]:
    """`T_first_camera` for each later frame of one window."""
    matches, corners, noise = _corrected(weights, window), window["corners"], window["noise"]
    frames, count = len(noise) + 1, corners.shape[1]

    # As in a keyframe of the tracker: a corner has the frame's noise, and a match its own covariance too.
    def whiten(own: Matches, noise: Array) -> Array:
        return whitening2(own.covariance + isotropic(noise[None] ** 2)) * own.valid

    first = isotropic((window["depth_weight"] > 0) / noise.min())
    in_pixels = jnp.concatenate([first[None], jax.vmap(whiten)(matches, noise)]).transpose(1, 2, 0, 3)
    later = jnp.pad(matches.pixels, ((0, 0), (0, 1), (0, 0)))
    identities = jnp.tile(jnp.eye(4), (frames, 1, 1))
    problem = bundle.Problem(
        intrinsics=window["intrinsics"],
        observations=jnp.concatenate([corners[None], later]).swapaxes(0, 1),
        whitening=jnp.pad(in_pixels, ((0, 1), (0, 1), (0, 0), (0, 0)))
        .at[2, 2, 0]
        .set(window["depth_weight"]),
        T_window_anchor=jnp.broadcast_to(jnp.eye(4)[..., None], (4, 4, count)),
        factors=bundle.RelativePoseFactors(jnp.zeros(frames, int), identities, jnp.zeros((frames, 6, 6))),
        free=jnp.arange(frames) > 0,
        typical_inverse_depth=window["typical_inverse_depth"],
    )
    x, y, _, inverse_depths = unproject(window["intrinsics"], corners[:2], corners[2])
    start = bundle.Solution(
        jnp.concatenate([identities[:1], window["T_first_fitted"]]), jnp.stack([x, y, inverse_depths])
    )
    start = optax.tree.cast(start, float)  # With JAX_ENABLE_X64, the solver's steps are float64.
    return bundle.adjust(problem, start, iterations=iterations).solution.T_window_keyframe[1:]


@full_precision
def pose_loss(
    weights: learned.Weights, window: Batch, iterations: int, function: str | None = None
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """The mean logarithm of each frame's error, in pixels at the scene's typical depth.

    A tenth less error then counts alike in sharp and blurred scenes, and no lost frame rules a batch.
    """
    T_first_camera = adjusted_poses(weights, window, iterations)
    error = local_coordinates(invert(window["T_first_camera"]) @ T_first_camera)
    shift, turn = (error[:, :3] ** 2).sum(1), (error[:, 3:] ** 2).sum(1)
    squared_pixels = window["intrinsics"][0] ** 2 * (shift * window["typical_inverse_depth"] ** 2 + turn)
    terms = {"translation_mae": jnp.abs(error[:, :3]).sum(1).mean(), "rotation_mae": jnp.sqrt(turn).mean()}
    if function:
        return user_loss(function, T_first_camera, window["T_first_camera"], 1).mean(), terms
    return jnp.log(squared_pixels + _FLOOR_PIXELS**2).mean() / 2, terms


@full_precision
def match_loss(matches: Matches, window: Batch) -> Float[Array, ""]:
    """The mean negative log-likelihood of the later frames' matches under the true poses, less a constant.

    The pose error hardly depends on the covariances' common scale, but the tracker's tests for outliers do.
    """
    intrinsics, pixels, inverse_depths = window["intrinsics"], window["corners"][:2], window["corners"][2]
    depth_error = 1 / jnp.where(window["depth_weight"] > 0, window["depth_weight"], 1)

    def of_frame(own: Matches, T_first_camera: Float[Array, "4 4"]) -> Float[Array, ""]:
        expected, nearer = (
            project(intrinsics, invert(T_first_camera) @ unproject(intrinsics, pixels, inverse))[:2]
            for inverse in (inverse_depths, inverse_depths + depth_error)
        )
        slide = jnp.where(own.valid, nearer - expected, 0)  # A doubtful depth excuses an error along this.
        whitening = whitening2(
            own.covariance + isotropic(jnp.full(1, LEAST_NOISE**2)) + slide[:, None] * slide
        )
        chi_squared = (apply(whitening, jnp.where(own.valid, own.pixels - expected, 0)) ** 2).sum(0)
        misfit = (_DEGREES_OF_FREEDOM / 2 + 1) * jnp.log1p(chi_squared / _DEGREES_OF_FREEDOM)
        return masked_mean(misfit - jnp.log(whitening[0, 0] * whitening[1, 1]), own.valid)

    return jax.vmap(of_frame)(matches, window["T_first_camera"]).mean()


def window_loss(
    weights: learned.Weights, window: Batch, config: MatchesConfig
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    loss, terms = pose_loss(weights, window, config.iterations, config.loss.function)
    if not config.loss.match_weight:
        return loss, terms
    of_matches = match_loss(_corrected(weights, window), window)
    return loss + config.loss.match_weight * of_matches, terms | {"pose": loss, "match": of_matches}


def clipped_window_loss(
    weights: learned.Weights, window: Batch, config: MatchesConfig
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """The same value, with a gradient no longer than `window_clip`.

    A solver that is torn between the scene and a moving object has a huge gradient that says nothing.
    Clipping the batch's mean would still let that window set its direction.
    """
    # A copy that depends on the window keeps its gradient from being summed over the devices.
    own = jax.tree.map(lambda x: jax.lax.stop_gradient(x) + 0 * window["typical_inverse_depth"], weights)
    (loss, terms), gradient = jax.value_and_grad(window_loss, has_aux=True)(own, window, config)
    zero = sum((gradient[name] * (weights[name] - own[name])).sum() for name in weights)
    return loss + zero / jnp.maximum(1, optax.tree.norm(gradient) / config.window_clip), terms
