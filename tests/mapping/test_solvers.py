"""The pose graph and the bundle adjustment, against SciPy's solver on residuals that are written out here."""

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from jvo.geometry import similarity
from jvo.mapping import global_bundle, pose_graph
from jvo.mapping.map import Factors, Kind, take
from tests.mapping.flights import CAMERA, at, circle, error, line, mapped


def matrices(vectors):
    """From a translation, a rotation vector and, if there is one, the logarithm of a scale."""
    S = np.tile(np.eye(4), (len(vectors), 1, 1))
    scales = np.exp(vectors[:, 6:].sum(1))[:, None, None]
    S[:, :3, :3], S[:, :3, 3] = scales * Rotation.from_rotvec(vectors[:, 3:6]).as_matrix(), vectors[:, :3]
    return S


def differences(S, factors):
    E = np.linalg.inv(S[factors.firsts] @ factors.S_first_second) @ S[factors.seconds]
    scales = np.cbrt(np.linalg.det(E))
    turns = Rotation.from_matrix(E[:, :3, :3] / scales[:, None, None]).as_rotvec()
    return np.column_stack([E[:, :3, 3], turns, np.log(scales)])


def ring(size, wrong=()):
    """A noisy circle with two loops: its true poses, its odometry and its factors."""
    path, rng = circle(radius=1, turns=1), np.random.default_rng(0)
    count = len(path)
    firsts, seconds = np.array([*enumerate(range(1, count)), (0, count - 1), (1, count - 2), *wrong]).T
    noise = 0.004 * rng.normal(size=(len(firsts), size))
    noise[: count - 1] += 0.003
    measured = np.linalg.inv(path[firsts]) @ path[seconds] @ matrices(noise)
    measured[count + 1 :] = np.eye(4)
    kinds = np.where(seconds == firsts + 1, Kind.ODOMETRY, Kind.LOOP)
    odometry = [np.eye(4)]
    for motion in measured[: count - 1]:
        odometry.append(odometry[-1] @ motion)
    return (
        path,
        np.array(odometry),
        Factors(kinds, firsts, seconds, measured, np.eye(7) / 0.01**2 + 0 * kinds[:, None, None]),
    )


@pytest.mark.parametrize("size", [6, 7])
def test_the_pose_graph_finds_scipys_optimum(size):
    path, odometry, factors = ring(size)

    def poses(x):
        return odometry @ matrices(np.append(np.zeros(size), x).reshape(-1, size))

    best = least_squares(
        lambda x: differences(poses(x), factors).ravel(), np.zeros(size * (len(path) - 1)), method="lm"
    )
    found, rejected = pose_graph.optimise(odometry, factors, np.arange(len(path)) > 0, rigid=size == 6)
    assert np.abs(odometry - poses(best.x)).max() > 0.1
    np.testing.assert_allclose(found, poses(best.x), atol=1e-3)
    assert not rejected.any()


@pytest.mark.parametrize("size", [6, 7])
def test_the_pose_graph_survives_wrong_loops(size):
    path, odometry, factors = ring(size, wrong=[(3, 15), (4, 16)])
    free = np.arange(len(path)) > 0
    found, rejected = pose_graph.optimise(odometry, factors, free, rigid=size == 6)
    assert np.flatnonzero(rejected).tolist() == [len(path) + 1, len(path) + 2]
    clean, _ = pose_graph.optimise(odometry, take(factors, ~rejected), free, rigid=size == 6)
    np.testing.assert_allclose(found, clean, atol=2e-3)


def test_the_drift_along_a_chain_is_that_of_its_noisy_steps():
    path, rng = circle(radius=1, turns=0.5), np.random.default_rng(0)
    motions, count = np.linalg.inv(path[:-1]) @ path[1:], len(path) - 1
    information = np.tile(np.eye(7) / 0.002**2, (count, 1, 1))
    factors = Factors(np.zeros(count, int), np.arange(count), np.arange(count) + 1, motions, information)
    ends = np.eye(4)
    for motion in motions:
        ends = ends @ motion @ matrices(rng.normal(0, 0.002, (4000, 7)))
    sampled = np.cov(similarity.local_coordinates(np.linalg.inv(path[-1]) @ ends).T)
    found = pose_graph.drift_covariance(path, factors, 0, count)
    np.testing.assert_allclose(found / found[6, 6], sampled / sampled[6, 6], atol=0.2)
    assert 1 < found[6, 6] / sampled[6, 6] < 1.4


@pytest.mark.slow
@pytest.mark.parametrize("metric", [True, False])
def test_the_bundle_adjustment_finds_scipys_optimum(metric, monkeypatch):
    monkeypatch.setattr(global_bundle, "_CHUNK", 50)
    monkeypatch.setattr(global_bundle, "_CONVERGED", 0)
    map_, odometry = mapped(line(0, 1) @ at(0, 0, 0.4), metric=metric, density=2, drift=0.004)
    seen, landmarks, count = map_.observations, map_.landmarks, len(odometry)
    outlier = np.flatnonzero(np.bincount(seen.landmarks)[seen.landmarks] == count)[0]
    seen.pixels[outlier] += 20
    start = np.einsum("nij,nj->ni", odometry[landmarks.anchors], landmarks.points_anchor)

    def unpack(x):
        poses = odometry @ matrices(np.append(np.zeros(6), x[: 6 * count - 6]).reshape(-1, 6))
        return poses, start[:, :3] / start[:, 3:] + x[6 * count - 6 :].reshape(-1, 3)

    def residuals(x):
        poses, points = unpack(x)
        T = poses[seen.keyframes]
        points = np.einsum("nji,nj->ni", T[:, :3, :3], points[seen.landmarks] - T[:, :3, 3])
        depths = (1 / points[:, 2] - seen.inverse_depths) / seen.inverse_depth_deviations
        errors = np.column_stack([(CAMERA.project(points) - seen.pixels) / 0.3, depths])
        squares = (errors**2).sum(1, keepdims=True) / 2.4**2 + 1e-12
        between = differences(poses, map_.factors) * np.sqrt(map_.factors.information.diagonal(0, 1, 2))
        return np.append(errors * np.sqrt(np.log1p(squares) / squares), between)

    best = least_squares(residuals, np.zeros(6 * count - 6 + 3 * len(start)), method="lm", ftol=1e-7)
    adjusted = global_bundle.adjust(map_, np.arange(count) > 0, 30)
    assert np.abs(odometry - unpack(best.x)[0]).max() > 0.01
    np.testing.assert_allclose(adjusted.keyframes.S_map_keyframe, unpack(best.x)[0], atol=2e-4)
    assert seen.pixels[outlier].tolist() not in adjusted.observations.pixels.tolist()
    assert len(adjusted.observations.pixels) >= len(seen.pixels) - 2


def test_a_dense_factor_places_a_keyframe_that_has_no_points():
    path = line(0, 1)
    map_, odometry = mapped(path, drift=0.02)
    dense = Factors([Kind.DENSE], [2], [3], [np.linalg.inv(path[2]) @ path[3]], [np.diag([1e9] * 6 + [0])])
    factors = Factors(*map(np.concatenate, zip(map_.factors, dense, strict=True)))
    map_ = map_._replace(
        factors=factors, observations=take(map_.observations, map_.observations.keyframes < 3)
    )
    adjusted = global_bundle.adjust(map_, np.arange(4) > 0, 20)
    assert (
        error(path, adjusted.keyframes.S_map_keyframe, "none") < 0.01 < 0.05 < error(path, odometry, "none")
    )
