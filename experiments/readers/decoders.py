"""Times `decode_image` against Pillow alone on the same bytes, to show whether its other decoders pay.

    .venv/bin/python experiments/readers/decoders.py FOLDER_OF_IMAGES...

Rounds alternate between the two, and each figure is the least processor time of a round.
"""

import io
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from jvo.recordings.media.images import IMAGE_SUFFIXES, decode_image

FILES, ROUNDS = 10, 9


def with_pillow(data: bytes, *, grey: bool) -> np.ndarray:
    image = Image.open(io.BytesIO(data))
    if grey:
        image.draft("L", None)  # A JPEG then skips its colour.
    return np.asarray(image)


def compare(folder: Path, grey: bool) -> None:
    paths = [path for path in sorted(folder.iterdir()) if path.suffix in IMAGE_SUFFIXES][:FILES]
    files = [path.read_bytes() for path in paths]
    decoders = partial(decode_image, origin="", grey=grey), partial(with_pillow, grey=grey)
    seconds = np.zeros((ROUNDS, 2))
    for turn, which in np.ndindex(seconds.shape):
        start = time.process_time()
        for data in files:
            decoders[which](data)
        seconds[turn, which] = time.process_time() - start
    jvo_ms, pillow_ms = 1000 * seconds.min(axis=0) / len(files)
    print(
        f"{folder} ({paths[0].suffix}, {'grey' if grey else 'as stored'}): jvo {jvo_ms:.2f} ms, "
        f"Pillow {pillow_ms:.2f} ms, ratio {jvo_ms / pillow_ms:.2f}"
    )


if __name__ == "__main__":
    np.empty(31 * 2**20, np.uint8)  # As `Recording.frames` does, so that neither side pays for page faults.
    for argument in sys.argv[1:]:
        for grey in (True, False):
            compare(Path(argument), grey)
