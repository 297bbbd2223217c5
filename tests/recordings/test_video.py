from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from jvo.recordings import open_recording
from tests.recordings.scene import CAMERA, difference, pose, save, view

IMAGES = [view(CAMERA, pose(0.1 * k))[0] for k in range(30)]


def write_video(
    path, codec="libx264", milliseconds=None, rotation=0, images=IMAGES, pixels="yuv420p", **options
):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, width=80, height=60, pix_fmt=pixels)
        stream.options = {"g": "8", "bf": "2", "crf": "10"} if codec == "libx264" else {"g": "8", "qmax": "2"}
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for k, image in enumerate(images):
            layout = "rgb24" if image.ndim == 3 else "gray" if image.dtype == np.uint8 else "gray16le"
            frame = av.VideoFrame.from_ndarray(image, format=layout)
            if pixels == "yuv420p":
                frame = frame.reformat(format="rgb24")
            frame.pts = k if milliseconds is None else milliseconds[k]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def which(frame):
    errors = [difference(frame.image[..., 0], image) for image in IMAGES]
    assert min(errors) < 4
    return int(np.argmin(errors))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.MP4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.avi", "libx264"),
        ("a.h264", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_frames_are_the_same_in_order_and_at_random_from_threads(tmp_path, name, codec):
    recording = open_recording(write_video(tmp_path / name, codec))
    assert (recording.size, recording.channels, recording.timed) == ((80, 60), 3, True)
    assert [which(frame) for frame in recording.decoding(grey=True).frames()] == list(range(30))
    np.testing.assert_allclose(np.diff(recording.stamps), 0.04)
    order = np.random.default_rng(0).permutation(30).tolist()
    with ThreadPoolExecutor(3) as pool:
        assert [which(frame) for frame in pool.map(recording.frame, order)] == order


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_keeps_its_times(tmp_path, name):
    milliseconds = np.cumsum([0, *np.random.default_rng(0).integers(20, 70, 29)]).tolist()
    recording = open_recording(write_video(tmp_path / name, milliseconds=milliseconds))
    np.testing.assert_allclose(1000 * recording.stamps, milliseconds)
    assert [which(frame) for frame in recording.select(3, None, 9).frames()] == [3, 12, 21]


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_a_phones_rotation_is_applied_as_opencv_applies_it(tmp_path, rotation):
    path = write_video(tmp_path / "a.mov", rotation=rotation, images=IMAGES[:2])
    image = open_recording(path).frame(0).image
    assert difference(image[..., 1], np.rot90(IMAGES[0], rotation // 90)) < 4
    assert difference(image[..., ::-1], cv2.VideoCapture(str(path)).read()[1]) < 2


def test_colour_is_red_first_and_deep_grey_is_scaled(tmp_path):
    red = write_video(tmp_path / "red.mp4", images=[np.full((60, 80, 3), (200, 0, 0), np.uint8)])
    np.testing.assert_allclose(open_recording(red).frame(0).image[0, 0], (200, 0, 0), atol=4)
    deep = write_video(tmp_path / "deep.mkv", "ffv1", images=[IMAGES[0] * np.uint16(16)], pixels="gray16le")
    np.testing.assert_allclose(open_recording(deep).frame(0).image[..., 0], IMAGES[0], atol=1)


def test_a_file_that_is_no_video_is_named(tmp_path, refusal):
    clip = write_video(tmp_path / "clip.mp4")
    playlist = save(tmp_path / "list.mp4", "ffconcat version 1.0\nfile clip.mp4\n")  # Never followed.
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:3000])
    for path in playlist, tmp_path / "cut.mp4", save(tmp_path / "empty.avi", ""):
        assert refusal(open_recording, path).startswith(f"{path}: cannot be decoded as a video")


def test_a_damaged_frame_is_named(tmp_path, refusal):
    path = write_video(tmp_path / "a.mp4")
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][-1]
        start, size = packet.pos + packet.size // 2, packet.size // 2
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(size) + data[start + size :])
    recording = open_recording(path)
    assert refusal(list, recording.frames()).startswith(f"{path} (frame 2")
    assert which(recording.frame(5)) == 5


def test_a_download_that_stopped_halfway_says_so(tmp_path):
    path = write_video(tmp_path / "a.mp4", movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = open_recording(path)
    assert "cut short" in recording.notes[0]
    assert [which(frame) for frame in recording.frames()][:15] == list(range(15))
