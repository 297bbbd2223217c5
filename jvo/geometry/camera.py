"""A camera's intrinsics. Pixel (0, 0) is the centre of the top-left pixel."""

import dataclasses
import math
from typing import Literal, Self

import numpy as np
from jaxtyping import Float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Camera:
    """Focal lengths and principal point in pixels, for images of `width` by `height`."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    model: Literal["pinhole", "radtan", "equidistant"] = "pinhole"
    distortion: tuple[float, ...] = ()  # In OpenCV's order for the model.

    @classmethod
    def from_fov(cls, horizontal_fov_deg: float, *, width: int, height: int) -> Self:
        """A centred pinhole camera with square pixels."""
        focal = width / 2 / math.tan(math.radians(horizontal_fov_deg) / 2)
        return cls(fx=focal, fy=focal, cx=(width - 1) / 2, cy=(height - 1) / 2, width=width, height=height)

    @property
    def intrinsics(self) -> Float[np.ndarray, "4"]:
        """(fx, fy, cx, cy)."""
        return np.array([self.fx, self.fy, self.cx, self.cy])

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0.0, self.cx], [0.0, self.fy, self.cy], [0.0, 0.0, 1.0]])

    def resized(self, *, width: int, height: int) -> Self:
        """The same camera after its images are resized."""
        sx, sy = width / self.width, height / self.height
        return dataclasses.replace(
            self,
            fx=sx * self.fx,
            fy=sy * self.fy,
            cx=sx * (self.cx + 0.5) - 0.5,
            cy=sy * (self.cy + 0.5) - 0.5,
            width=width,
            height=height,
        )
