"""Fits what makes a stereo pair's rows disagree, and measures what rows cannot show. Points are rays."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

Rays = Float[np.ndarray, "points views 2"]  # x / z and y / z in each view.
Homography = Float[np.ndarray, "3 3"]


class Offset(NamedTuple):
    """What must be added to every disparity. Both are in radians."""

    value: float
    deviation: float


def fit_rows(pairs: Rays, noise: float, terms: int, *, pitched: bool) -> Homography:
    """From a true right camera's rays to the stored ones.

    It has the first `terms` of these: a pitch or else a shift, a roll, and a zoom.
    """

    def homography(parameters: np.ndarray) -> Homography:
        down, roll, zoom = np.pad(parameters, (0, 3 - terms))
        lens = np.array([[1 + zoom, 0, 0], [0, 1 + zoom, 0 if pitched else down], [0, 0, 1]])
        return lens @ cv2.Rodrigues(np.array([-down if pitched else 0, 0, roll]))[0]

    def row_errors(parameters: np.ndarray) -> np.ndarray:
        return np.diff(unwarped(pairs, homography(parameters))[..., 1])[:, 0]

    return homography(_robust_fit(row_errors, np.zeros(terms), noise, "soft_l1").x)


def unwarped(rays: Rays, homography: Homography) -> Rays:
    """With the second view's rays as a true right camera has them."""
    rays = rays.copy()
    rays[:, 1] = cv2.perspectiveTransform(rays[:, 1:2].copy(), np.linalg.inv(homography))[:, 0]
    return rays


def disparity_offset(steps: Iterable[Rays], noise: float) -> Offset:
    """From points in a left image, its right image, and a later left image.

    A yaw between the cameras hardly moves the rows. It adds to every disparity, and then no rigid motion
    takes the points to where the later image has them.
    """
    found = [offset for rays in steps if (offset := _step_offset(rays, noise))]
    if not found:
        return Offset(0.0, np.inf)
    values, deviations = np.transpose(found)
    median = np.quantile(values, 0.5, weights=1 / deviations, method="inverted_cdf")
    scatter = 1.5 * np.median(np.abs(values - median) / deviations)  # Over 1 if the steps disagree.
    return Offset(median, max(scatter, 1) / np.sqrt((deviations**-2).sum()))


def _step_offset(rays: Rays, noise: float) -> Offset | None:
    """Lengths are in baselines, so that a disparity is an inverse depth."""
    left, disparities = np.insert(rays[:, 0], 2, 1, axis=1), rays[:, 0, :1] - rays[:, 1, :1]
    if np.ptp(np.quantile(disparities, [0.1, 0.9])) < 5 * noise:  # One flat wall fits any offset.
        return None
    points = left / np.maximum(disparities, noise)
    solved, rotation, translation, inliers = cv2.solvePnPRansac(
        points, rays[:, 2].copy(), np.eye(3), None, reprojectionError=10 * noise, flags=cv2.SOLVEPNP_AP3P
    )
    if not solved or len(inliers) < len(rays) / 2:
        return None

    def errors(parameters: np.ndarray) -> np.ndarray:
        rotation, translation, offset = np.split(parameters, [3, 6])
        moved = left @ cv2.Rodrigues(rotation)[0].T + translation * (disparities + offset)
        return (moved[:, :2] / moved[:, 2:] - rays[:, 2]).ravel()

    fit = _robust_fit(errors, np.append([rotation, translation], 0), noise, "cauchy")
    covariance = noise**2 * np.linalg.inv(fit.jac.T @ fit.jac + 1e-12 * np.eye(7))
    return Offset(fit.x[6], np.sqrt(abs(covariance[6, 6])))


def _robust_fit(
    errors: Callable[[np.ndarray], np.ndarray], start: np.ndarray, noise: float, loss: str
) -> Any:
    from scipy.optimize import least_squares  # Only a faulty rig pays for this import.

    return least_squares(errors, start, loss=loss, f_scale=2 * noise, x_scale="jac", max_nfev=60)
