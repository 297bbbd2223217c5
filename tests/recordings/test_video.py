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
    path,
    codec="libx264",
    milliseconds=None,
    rotation=0,
    flip=False,
    aspect=None,
    images=IMAGES,
    pixels="yuv420p",
    **options,
):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, width=80, height=60, pix_fmt=pixels)
        stream.options = {"g": "8", "bf": "2", "crf": "10"} if codec == "libx264" else {"g": "8", "qmax": "2"}
        if milliseconds is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation or flip:
            stream.set_display_rotation(rotation, hflip=flip)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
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


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("a.flv", "libx264", {}),
        ("a.ts", "mpeg2video", {}),
        ("a.ts", "libx264", {}),
    ],
)
def test_a_download_that_stopped_halfway_says_so(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, codec, **options)
    assert open_recording(path).notes == ()
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][2]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    recording = open_recording(path)
    assert "cut short" in recording.notes[0]
    assert [which(frame) for frame in recording.frames()] == list(range(16))


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize("offsets", [(0, 0), (0.3, 0), (5000, 0), (0, 0.6)])
def test_transport_streams_joined_end_to_end_keep_every_frame(tmp_path, codec, offsets):
    parts = [
        write_video(tmp_path / "part.ts", codec, images=images, output_ts_offset=str(1 + offset)).read_bytes()
        for images, offset in zip((IMAGES[:15], IMAGES[15:]), offsets, strict=True)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    recording = open_recording(tmp_path / "joined.ts")
    assert [which(frame) for frame in recording.frames()] == list(range(30))
    assert [which(recording.frame(index)) for index in (20, 3)] == [20, 3]
    np.testing.assert_allclose(np.diff(recording.stamps), 0.04, atol=1e-6)


def test_frames_that_share_a_time_all_stay(tmp_path):
    path = write_video(tmp_path / "a.mkv", "ffv1", [0, 40, 80, 120, 160], images=IMAGES[:5])
    with av.open(str(path)) as source, av.open(str(tmp_path / "b.mkv"), "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet, time in zip(source.demux(), [0, 40, 40, 120, 160], strict=False):
            packet.stream, packet.pts, packet.dts = stream, time, time
            copy.mux(packet)
    recording = open_recording(tmp_path / "b.mkv")
    assert [which(frame) for frame in recording.frames()] == list(range(5))
    np.testing.assert_allclose(recording.stamps, [0, 0.04, 0.044, 0.12, 0.16])


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_a_display_matrix_that_mirrors_is_shown_as_a_player_shows_it(tmp_path, rotation):
    path = write_video(tmp_path / "a.mp4", rotation=rotation, flip=True, images=IMAGES[:2])
    expected = np.rot90(IMAGES[0], rotation // 90)[:, ::-1]
    assert difference(open_recording(path).frame(0).image[..., 1], expected) < 4


def test_pixels_that_are_not_square_have_two_focal_lengths(tmp_path):
    """1440x1080 at 4:3, 18 times smaller: a player shows 1920x1080, where 70 degrees are 1371 px."""
    path = write_video(tmp_path / "a.mp4", aspect=Fraction(4, 3), images=IMAGES[:2])
    as_shown = save(
        tmp_path / "camera.yaml", "{fx: 1371, fy: 1371, cx: 959.5, cy: 539.5, width: 1920, height: 1080}"
    )
    for options in {"fov_deg": 70}, {"calib": as_shown}:
        camera = open_recording(path, **options).camera
        np.testing.assert_allclose(camera.intrinsics, (1028.3 / 18, 1371 / 18, 39.5, 29.5), atol=0.01)
    turned = write_video(tmp_path / "b.mp4", aspect=Fraction(4, 3), rotation=90, images=IMAGES[:2])
    camera = open_recording(turned, fov_deg=90).camera
    assert (camera.fx, camera.fy) == pytest.approx((30, 22.5))


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.avi", "mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(open_recording(path).stamps) == len(IMAGES)


def test_a_transport_stream_that_stops_between_two_frames_says_so(tmp_path):
    path = write_video(tmp_path / "a.ts")
    with av.open(str(path)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][2]
    path.write_bytes(path.read_bytes()[: packet.pos + 1])
    recording = open_recording(path)
    assert (len(recording), "cut short" in recording.notes[0]) == (16, True)
