"""An IMU's readings in closed form, and GoPro's metadata, written with no code of the readers."""

import struct

import av
import numpy as np


def rates(times):
    return 0.6 * np.sin(np.outer(times, (2.1, 3.3, 4.7)) + np.array([0.3, 1.0, 2.0]))


def forces(times):
    return np.sin(np.outer(times, (5.3, 3.9, 2.9)) + np.array([1.1, 0.2, 0.7])) + np.array([1.0, -2.0, 9.5])


def entry(key, content):
    """From nested entries, text, or an array of big-endian numbers with a row for each sample."""
    if isinstance(content, list):
        kind, size, data = "\0", 4, b"".join(content)
    elif isinstance(content, str):
        kind, size, data = "c", 1, content.encode()
    else:
        kind = {">i2": "s", ">u4": "L", ">u8": "J"}[content.dtype.str]
        size, data = content[:1].nbytes, content.tobytes()
    header = struct.pack(">4scBH", key.encode(), kind.encode(), size, len(data) // size)
    return header + data + bytes(-len(data) % 4)


def stream(key, values, scale, total, clock=None, axes=None):
    entries = [entry("TSMP", np.array([total], ">u4")), entry("SCAL", np.array([scale], ">i2"))]
    entries += [] if clock is None else [entry("STMP", np.array([round(clock * 1e6)], ">u8"))]
    entries += [] if axes is None else [entry("ORIN", axes)]
    return entry("STRM", [*entries, entry(key, np.round(values * scale).astype(">i2"))])


def box(name, content):
    return struct.pack(">I4s", 8 + len(content), name) + content


def words(*numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def metadata_track(payloads, offset):
    """MP4's boxes for payloads of a second each, which lie together from `offset` on."""
    count = len(payloads)
    samples = (
        box(b"stsd", words(0, 1) + box(b"gpmd", words(0, 1, 0)))
        + box(b"stts", words(0, 1, count, 1000))
        + box(b"stsc", words(0, 1, 1, count, 1))
        + box(b"stsz", words(0, 0, count, *map(len, payloads)))
        + box(b"stco", words(0, 1, offset))
    )
    media = box(b"mdhd", words(0, 0, 0, 1000, 1000 * count, 0)) + box(
        b"hdlr", words(0, 0) + b"meta" + bytes(13)
    )
    return box(b"trak", box(b"mdia", media + box(b"minf", box(b"stbl", samples))))


def save_gopro(path, payloads, **settings):
    """A video of 10 frames a second, with a payload for each second."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", rate=10, width=32, height=32)
        for _ in range(10 * len(payloads)):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        container.mux(video.encode())
    data = path.read_bytes().replace(b"udta", b"free")
    start = data.rindex(b"moov") - 4
    stored = entry("DEVC", [entry(key, text) for key, text in settings.items()]) + bytes(16)
    index = data[start + 8 :] + metadata_track(payloads, start + 8) + box(b"udta", box(b"GPMF", stored))
    path.write_bytes(data[:start] + box(b"mdat", b"".join(payloads)) + box(b"moov", index))
    return path
