"""Coloured points and triangles, as binary PLY."""

import numpy as np
from jaxtyping import Float, Int, UInt8


def ply_bytes(
    points: Float[np.ndarray, "points 3"],
    colours: UInt8[np.ndarray, "points 3"],
    triangles: Int[np.ndarray, "triangles 3"] | None = None,
) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    lines += [f"property float {axis}" for axis in "xyz"]
    lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    body = np.hstack([points.astype("<f4", order="C").view(np.uint8), colours]).tobytes()
    if triangles is not None:
        lines += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        lengths = np.full((len(triangles), 1), 3, np.uint8)
        body += np.hstack([lengths, triangles.astype("<i4", order="C").view(np.uint8)]).tobytes()
    return "\n".join([*lines, "end_header\n"]).encode() + body
