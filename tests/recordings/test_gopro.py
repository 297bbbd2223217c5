import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jvo.recordings import open_recording
from jvo.recordings.imu import gpmf
from tests.recordings.imu_signals import entry, forces, rates, save_gopro, stream

SECONDS = 12
CLOCK_AT_ZERO = 7.25


def batches(rate, delay=0.0):
    """For each second, its samples' times and the count so far. A payload ends up to 15 ms early."""
    times = np.arange(round(SECONDS * rate)) / rate + delay
    ends = np.searchsorted(times, np.arange(1, SECONDS + 1) - 0.015 * (np.arange(SECONDS) % 4 == 1))
    return list(zip(np.split(times, ends)[:-1], ends, strict=True))


def payloads(sensors, *, clocks, speed=1):
    """Each sensor has a key, a function of time, a scale, its batches and its axes."""

    def of(key, signal, scale, parts, axes, second):
        times, total = parts[second]
        return stream(
            key, signal(times), scale, total, CLOCK_AT_ZERO + speed * times[0] if clocks else None, axes
        )

    sensors = [*sensors, ("SHUT", lambda times: 0 * times + 0.01, 1000, batches(10), None)]
    return [entry("DEVC", [of(*sensor, second) for sensor in sensors]) for second in range(SECONDS)]


def stored_as(axes, signal):
    order, signs = ["xyz".index(x.lower()) for x in axes], [1 if x.isupper() else -1 for x in axes]
    return lambda times: signal(times)[:, order] * signs


def plain_sensors(axes, delay=0.0):
    return [
        ("GYRO", stored_as(axes or "ZXY", rates), 3755, batches(403.8, delay), axes),
        ("ACCL", stored_as(axes or "ZXY", forces), 418, batches(201.9, delay), axes),
    ]


@pytest.mark.parametrize(
    ("axes", "clocks", "delay", "seconds_off"),
    [(None, False, 0, 0.008), ("YxZ", False, 0, 0.008), ("zxY", True, 0.02, 0.001)],
    ids=["HERO5", "HERO7", "HERO8"],
)
def test_samples_get_their_times_and_the_bodys_axes(tmp_path, axes, clocks, delay, seconds_off):
    settings = {"EISE": "Y", "EISA": "N/A"} if axes else {}
    path = save_gopro(tmp_path / "a.mp4", payloads(plain_sensors(axes, delay), clocks=clocks), **settings)
    imu = open_recording(path).imu
    true_times = np.arange(len(imu.stamps)) / 403.8 + delay
    assert imu.unusable is None and imu.T_camera_imu is None and len(imu.stamps) > 4820
    np.testing.assert_allclose(imu.stamps, true_times, atol=seconds_off)
    np.testing.assert_allclose(imu.angular_velocities, rates(true_times), atol=0.003 if clocks else 0.01)
    np.testing.assert_allclose(imu.accelerations, forces(true_times), atol=0.03)


def test_a_stabilised_or_time_lapse_video_is_unusable(tmp_path):
    path = save_gopro(tmp_path / "a.mp4", payloads(plain_sensors("YxZ"), clocks=False), EISE="Y")
    assert "is stabilised" in open_recording(path).imu.unusable
    path = save_gopro(tmp_path / "b.mp4", payloads(plain_sensors("YxZ"), clocks=True, speed=5))
    assert "real time" in open_recording(path).imu.unusable


def world_body(times):
    return Rotation.from_rotvec(0.2 * rates(times))


def world_image(times):
    return Rotation.from_rotvec(0.1 * rates(times / 2 + 5))


def rate_of(orientation):
    return lambda times: (orientation(times - 1e-4).inv() * orientation(times + 1e-4)).as_rotvec() / 2e-4


def wxzy(rotation):
    return rotation.as_quat()[:, [3, 0, 2, 1]]


def test_recorded_stabilisation_gives_the_imu_of_the_images(tmp_path):
    late = 0.013
    sensors = [
        ("GYRO", lambda t: rate_of(world_body)(t - late) + 0.01, 3755, batches(200), "XYZ"),
        ("ACCL", lambda t: world_body(t - late).inv().apply(forces(t - late)), 418, batches(200), "XYZ"),
        ("CORI", lambda t: wxzy(world_body(t)), 32767, batches(30), None),
        ("IORI", lambda t: wxzy(world_body(t).inv() * world_image(t)), 32767, batches(30), None),
    ]
    imu = open_recording(save_gopro(tmp_path / "a.mp4", payloads(sensors, clocks=True), EISA="HS EIS")).imu
    assert (imu.unusable, imu.time_offset, len(imu.unreliable)) == (None, late, 0)
    times = imu.stamps - late
    np.testing.assert_allclose(imu.angular_velocities, rate_of(world_image)(times), atol=0.006)
    inner = (times > 0) & (times < SECONDS - 0.04)
    np.testing.assert_allclose(
        imu.accelerations[inner], world_image(times).inv().apply(forces(times))[inner], atol=0.01
    )


def test_damaged_metadata_leaves_the_frames(tmp_path):
    first, *rest = payloads(plain_sensors("YxZ"), clocks=True)
    recording = open_recording(save_gopro(tmp_path / "a.mp4", [first[:-100], *rest]))
    assert (len(recording), recording.imu) == (120, None)
    assert "runs past the end" in recording.imu_notes[0]
    with pytest.raises(gpmf.GpmfError, match="limit of 1 MiB"):
        next(gpmf.streams(bytes(2**20 + 1)))


def test_the_real_hero7_is_stabilised(real_data):
    assert "is stabilised" in open_recording(real_data / "videos/gopro_hero7.mp4").imu.unusable


def test_the_real_max_turns_as_its_images_do(real_data):
    """Its images are stabilised: the body's own turns are about 1 degree from theirs."""
    recording = open_recording(real_data / "videos/gopro_max.mp4").decoding(grey=True)
    imu = recording.imu
    assert (len(recording), imu.unusable, len(imu.unreliable)) == (315, None, 0)
    errors = []
    for first in range(0, 72, 8):
        a, b = recording.frame(first), recording.frame(first + 8)
        during = (a.stamp <= imu.stamps - imu.time_offset) & (imu.stamps - imu.time_offset < b.stamp)
        turn = imu.T_camera_imu[:3, :3] @ imu.angular_velocities[during].mean(axis=0) * (b.stamp - a.stamp)
        errors.append(turn - seen_turn(a.image, b.image))
    assert np.degrees(np.median(np.abs(errors), axis=0)).max() < 0.06


def seen_turn(first, second):
    """From the essential matrix. The lens is nearly equidistant, and 137 degrees across its diagonal."""
    corners = cv2.goodFeaturesToTrack(first, 300, 0.01, 12)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, None)
    K = np.array([[406, 0, 423.5], [0, 406, 239.5], [0, 0, 1]])
    a, b = (
        cv2.fisheye.undistortPoints(points[found[:, 0] == 1], K, np.zeros(4)) for points in (corners, moved)
    )
    E, inliers = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_ACCURATE, 0.999, 0.001)
    R = cv2.recoverPose(E, a, b, np.eye(3), distanceThresh=1e4, mask=inliers)[1]
    return Rotation.from_matrix(R.T).as_rotvec()
