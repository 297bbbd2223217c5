"""Times a recording's grey frames against `cv2.imread` of the same files, in processor time on one core.

    .venv/bin/python experiments/readers/decoding_speed.py RECORDING...

jvo's time includes its checks, undistortion, registration and the conversion to metres; OpenCV's includes
none. Rounds alternate between the two, and each figure is a median. Recordings must be folders of files.
"""

import statistics
import sys
import time

import cv2

from jvo.recordings import open_recording

FRAMES, ROUNDS = 50, 7


def compare(path: str) -> None:
    recording = open_recording(path).decoding(grey=True).select(stop=FRAMES)
    source = recording._decoder.source
    flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH
    streams = [stream for stream in (source.images, source.rights, source.depths) if stream]
    files = [stream.name(index) for index in range(len(recording)) for stream in streams]
    ours, theirs = [], []
    for _ in range(ROUNDS):
        start = time.process_time()
        for _ in recording.frames():
            pass
        middle = time.process_time()
        for file in files:
            cv2.imread(file, flags)
        ours.append(middle - start)
        theirs.append(time.process_time() - middle)
    jvo_ms, opencv_ms = (1000 * statistics.median(times) / len(recording) for times in (ours, theirs))
    print(
        f"{path}: jvo {jvo_ms:.1f} ms a frame, cv2.imread {opencv_ms:.1f} ms, ratio {jvo_ms / opencv_ms:.2f}"
    )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for argument in sys.argv[1:]:
        compare(argument)
