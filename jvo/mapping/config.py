"""What a researcher would tune in the mapper. The defaults serve every recording.

Lengths are relative to a keyframe's typical depth, which makes them angles: radians of view.
"""

import dataclasses

from jvo.config.schema import Count, Index, NonNegative, Positive, Share


@dataclasses.dataclass(frozen=True, kw_only=True)
class MappingConfig:
    candidates: Count = 2  # Recognised places that are verified for each keyframe.
    min_inliers: Count = 25  # Of a verified pair of keyframes.
    agreeing_keyframes: Count = 3  # That must place the camera alike before a loop or a merge is accepted.
    # The deviation of the odometry from one keyframe to the next, while they share landmarks.
    drift: Positive = 0.002  # In radians of view.
    scale_drift: NonNegative = 0.5  # For one camera, in units of its depths' median relative deviation.
    max_drift_sigmas: Positive = 12.0  # A loop that needs more drift than this is a look-alike place.
    # A keyframe is left out if it is this near to one in the map, and shares that much of its view.
    redundant_distance: Positive = 0.15  # In radians of view.
    redundant_overlap: Share = 0.5
    iterations: Index = 4  # Of the global bundle adjustment.
