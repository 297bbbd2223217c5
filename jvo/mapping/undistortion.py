"""Carries a map's observations between the undistorted frames and the frames as stored."""

import numpy as np

from jvo.geometry.camera import Camera
from jvo.mapping import lens
from jvo.mapping.map import Map, take


def seen_through(map_: Map, old: Camera, new: Camera) -> Map:
    """What `new` would have seen along the rays that `old` gives the map's pixels.

    Observations that fall outside its image are dropped.
    """
    seen, keyframes = map_.observations, map_.keyframes
    rays, image_pixels = old.unproject(seen.pixels), new.project(old.unproject(seen.image_pixels))
    inside = ((image_pixels > -0.5) & (image_pixels < (new.width - 0.5, new.height - 0.5))).all(1)
    inside &= np.isfinite(rays).all(1)
    seen, rays = take(seen, inside), rays[inside]
    new_by_old = lens.by_ray(new, rays) @ np.linalg.inv(lens.by_ray(old, rays))
    return map_._replace(
        observations=seen._replace(
            pixels=new.project(rays).astype(np.float32),
            image_pixels=image_pixels[inside].astype(np.float32),
            covariances=(new_by_old @ seen.covariances @ new_by_old.mT).astype(np.float32),
        ),
        keyframes=keyframes._replace(intrinsics=np.tile(new.intrinsics, (len(keyframes.frames), 1))),
    )
