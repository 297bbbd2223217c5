"""Photographs on planes at several depths. The texture is real, and a homography gives each view exactly."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from jvo.geometry.camera import Camera
from jvo.geometry.host import invert
from jvo.recordings.rendered.scene import Scene, pose
from jvo.tasks.matches.pictures import Picture

_Image = Float[np.ndarray, "height width"]
_PLANES = 5  # With the backdrop.
_MOMENTS = 9  # Of a blurred exposure.
_RIM = 4  # Transparent texels round a plane, within which its edge fades out.


class Plane(NamedTuple):
    texture: Float[np.ndarray, "rows columns"]  # In [0, 1]. It is mirrored beyond its edges.
    opacity: Float[np.ndarray, "rows columns"]  # Its edges go on for ever.
    world_from_texel: Float[np.ndarray, "4 3"]  # Both are homogeneous.


def record(
    scene: Scene, pictures: Sequence[Sequence[Picture]], camera: Camera, rng: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """As `Scene.record` in RGB-D, with planes in place of the room. The nearest plane is the passer-by."""
    farthest = np.exp(rng.uniform(np.log(3), np.log(12)))
    depths = [farthest, *np.sort(rng.uniform(1.2, 0.8 * farthest, _PLANES - 1))[::-1]]
    planes: list[Plane] = []
    for depth in depths:
        recording = pictures[int(rng.integers(len(pictures)))]  # A long one must not crowd out the rest.
        picture = recording[int(rng.integers(len(recording)))]
        planes.append(_random_plane(picture, scene.path(0), camera, depth, rng, backdrop=not planes))

    def view_at(time: float) -> tuple[_Image, _Image]:
        T_now_start = pose(x=-scene.intruder_speed * time if scene.intruder else 0)
        nearest = planes[-1]._replace(world_from_texel=T_now_start @ planes[-1].world_from_texel)
        return view([*planes[:-1], nearest], scene.path(time), camera)

    moments = np.linspace(-0.5, 0.5, _MOMENTS) * scene.blur if scene.blur else [0]
    for time in range(scene.frames):
        images, depth_images = zip(*(view_at(time + moment) for moment in moments), strict=True)
        grey = 255 * _relit(np.mean(images, axis=0), scene.flicker, rng)
        grey += scene.noise * rng.standard_normal(grey.shape, np.float32)
        yield {"image": np.rint(grey.clip(0, 255)).astype(np.uint8), "depth": depth_images[len(moments) // 2]}


def view(
    planes: Sequence[Plane], T_world_camera: Float[np.ndarray, "4 4"], camera: Camera
) -> tuple[_Image, _Image]:
    """The image and its depth. Each plane covers those before it, and the first must fill the view."""
    size = camera.width, camera.height
    x, y = np.arange(camera.width, dtype=np.float32), np.arange(camera.height, dtype=np.float32)[:, None]
    image, inverse_depth = np.zeros((2, camera.height, camera.width), np.float32)
    for plane in planes:
        pixel_from_texel = camera.matrix @ (invert(T_world_camera) @ plane.world_from_texel)[:3]
        texture = cv2.warpPerspective(plane.texture, pixel_from_texel, size, borderMode=cv2.BORDER_REFLECT)
        opacity = cv2.warpPerspective(plane.opacity, pixel_from_texel, size, borderMode=cv2.BORDER_REPLICATE)
        image += opacity * (texture - image)
        # The homography takes (u, v, 1) to z (x, y, 1), so its inverse's last row gives 1 / z.
        a, b, c = np.linalg.inv(pixel_from_texel)[2].astype(np.float32)
        np.copyto(inverse_depth, a * x + (b * y + c), where=opacity > 0.5)
    return image, 1 / inverse_depth


def _random_plane(
    picture: Picture,
    T_world_camera: Float[np.ndarray, "4 4"],
    camera: Camera,
    depth: float,
    rng: np.random.Generator,
    *,
    backdrop: bool,
) -> Plane:
    """A part of the picture, tilted, somewhere in this camera's view."""
    size, texels_per_pixel = np.array([camera.width, camera.height]), rng.uniform(1.2, 2.2)
    extent = texels_per_pixel * size * (1.5 if backdrop else rng.uniform(0.25, 0.6, 2))
    columns, rows = np.minimum(extent.astype(int), picture.shape[::-1])
    top, left = rng.integers(np.subtract(picture.shape, (rows, columns)), endpoint=True)
    texture = picture[top : top + rows, left : left + columns].astype(np.float32) / 255
    opacity = np.zeros_like(texture)
    opacity[np.s_[:] if backdrop else np.s_[_RIM:-_RIM, _RIM:-_RIM]] = 1
    softness = texels_per_pixel * rng.uniform(0.35, 0.7)  # A lens's, which also keeps it from aliasing.
    softened, faded = (cv2.GaussianBlur(layer, (0, 0), softness) for layer in (texture, opacity))

    x, y = np.zeros(2) if backdrop else rng.uniform(-0.45, 0.45, 2) * size * depth / camera.fx
    pitch, yaw = rng.uniform(-1, 1, 2) * (20 if backdrop else 40)  # The backdrop's horizon stays out of view.
    T_world_plane = T_world_camera @ pose(x, y, depth, pitch, yaw, roll=rng.uniform(0, 360))
    texel = depth / (camera.fx * texels_per_pixel)  # In metres.
    plane_from_texel = [[texel, 0, -texel * columns / 2], [0, texel, -texel * rows / 2], [0, 0, 0], [0, 0, 1]]
    return Plane(softened, faded, T_world_plane @ plane_from_texel)


def _relit(image: _Image, flicker: float, rng: np.random.Generator) -> _Image:
    """Under another gamma, and a gain that varies smoothly over the image."""
    gain = 1 + flicker * (rng.uniform(-0.6, 0.6) + rng.uniform(-0.4, 0.4, (3, 4)))
    gamma = 1 + flicker * rng.uniform(-0.4, 0.4)
    return cv2.resize(gain, image.shape[::-1], interpolation=cv2.INTER_CUBIC) * image.clip(0) ** gamma
