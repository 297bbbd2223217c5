"""The poses in COLMAP's `images.txt` and `images.bin`, which are `T_camera_world` with w first."""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jvo.errors import UserError
from jvo.geometry.host import invert
from jvo.recordings.reconstructions.model import Model, plain_name
from jvo.support.files import is_file, read_text
from jvo.trajectory.files.table import LIMIT_BYTES
from jvo.trajectory.poses import MAX_MAGNITUDE, poses_from_quaternions

IMAGE = struct.Struct("<I7dI")  # Its id, its pose and its camera's id. Its name and its points follow.
POINT_2D = np.dtype([("pixel", "<f8", 2), ("point_id", "<u8")])
_IMAGE_FOLDERS = ("images", "rgb", "color", "", "input", "frames", "images_2", "images_4", "images_8")
_Image = tuple[str, int, list[float], str]  # Where it stands, for an error; its id, pose and name.


def read_colmap(file: Path) -> Model:
    images = list(_binary_images(file) if file.suffix.lower() == ".bin" else _text_images(file))
    poses = np.reshape([pose for _, _, pose, _ in images], (-1, 7))
    if (wrong := ~(np.abs(poses) <= MAX_MAGNITUDE).all(axis=1)).any():
        raise UserError(f"{images[wrong.argmax()][0]}: the pose is not finite. Export the model again.")
    T_camera_world = poses_from_quaternions(
        poses[:, 4:], poses[:, [1, 2, 3, 0]], lambda row: images[row][0], read_as="qw qx qy qz tx ty tz"
    )
    names = [plain_name(name) for *_, name in images]
    return Model(
        kind="COLMAP model",
        file=file,
        calibration=file.with_stem("cameras"),
        root=_image_root(file, names),
        names=names,
        T_world_camera=invert(T_camera_world),
        metric=False,
        id_of={name: image[1] for name, image in zip(names, images, strict=True)},
    )


def _image_root(file: Path, names: list[str]) -> Path:
    """A model does not say. By custom it is `images`, beside `sparse/0`, `sparse` or `colmap/sparse/0`."""
    roots = [parent / name for parent in file.absolute().parents[:4] for name in _IMAGE_FOLDERS]
    return next((root for root in roots if any(is_file(root / name) for name in names[:9])), roots[0])


def _text_images(file: Path) -> Iterator[_Image]:
    """An image's line is followed by one of its points, which are triples of numbers, or none."""
    for number, line in enumerate(read_text(file, limit_bytes=LIMIT_BYTES).split("\n"), 1):
        cells = line.split()
        if not cells or cells[0].startswith("#") or (len(cells) % 3 == 0 and cells[-1][-1].isdigit()):
            continue
        try:
            name = line.split(maxsplit=9)[9].strip()
            yield f"{file}:{number}", int(cells[0]), [float(cell) for cell in cells[1:8]], name
        except (ValueError, IndexError) as error:
            raise UserError(
                f"{file}:{number}: expected COLMAP's IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME. Correct "
                "that line."
            ) from error


def _binary_images(file: Path) -> Iterator[_Image]:
    """The file is mapped, since nearly all of it is points, which are passed over."""
    with (
        contextlib.suppress(OSError, ValueError, OverflowError, struct.error),
        file.open("rb") as opened,
        mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        offset = 8
        for _ in range(struct.unpack_from("<Q", data)[0]):
            image_id, *pose, _ = IMAGE.unpack_from(data, offset)
            end = data.find(b"\0", start := offset + IMAGE.size)
            name = data[start:end].decode(errors="surrogateescape")
            yield f"{file} (image {image_id})", image_id, pose, name
            offset = max(start, end) + 9 + POINT_2D.itemsize * struct.unpack_from("<Q", data, end + 1)[0]
        if offset == len(data):
            return
    raise UserError(f"{file}: is missing, cut short or not COLMAP's images.bin. Export the model again.")
