"""The parts of a map: groups of keyframes that measurements join. Each loss and each visit starts one."""

import numpy as np

from jvo.geometry import similarity
from jvo.geometry.similarity import Similarities
from jvo.mapping.map import Factors, Keyframes, Kind, Mask, take


def free_keyframes(keyframes: Keyframes, fixed: Mask) -> Mask:
    """Those that an optimisation may move. A part with no fixed keyframe is held by its first."""
    return ~fixed & (keyframes.parts != np.arange(len(fixed)))


def join(keyframes: Keyframes, first: int, second: int, S_first_second: Similarities) -> Mask:
    """Moves the younger of two keyframes' parts onto the older, in place. Says which keyframes moved."""
    if keyframes.parts[first] > keyframes.parts[second]:
        first, second, S_first_second = second, first, similarity.invert(S_first_second)
    moved = _hang(keyframes, first, second, S_first_second)
    keyframes.parts[moved] = keyframes.parts[first]
    return moved


def follow_guesses(keyframes: Keyframes, factors: Factors, fixed: Mask) -> None:
    """Moves each part that has met no other, in place, to where the guess at its gap puts it."""
    guesses, parts = take(factors, factors.kinds == Kind.GUESS), keyframes.parts
    ends = list(zip(guesses.firsts, guesses.seconds, guesses.S_first_second, strict=True))
    ends += [(second, first, similarity.invert(S)) for first, second, S in reversed(ends)]
    placed, visits = set(parts[fixed].tolist()), keyframes.visits
    # A visit that has not met the earlier map is held by its own start.
    for held in placed.copy(), parts[visits == visits[-1]][:1].tolist():
        count, placed = -1, placed.union(held)
        while count < (count := len(placed)):
            for known, other, S_known_other in ends:
                if parts[known] in placed and parts[other] not in placed:
                    _hang(keyframes, known, other, S_known_other)
                    placed.add(parts[other])


def to_metres(keyframes: Keyframes, fixed: Mask) -> None:
    """Rescales in place each part that an IMU has given metres, but that has an earlier keyframe's unit."""
    S, held = keyframes.S_map_keyframe, keyframes.parts[fixed]
    for part in np.setdiff1d(keyframes.parts[keyframes.metric], held):
        rows, start = keyframes.parts == part, S[part, :3, 3].copy()
        S[rows, :3] /= (unit := np.exp(np.log(similarity.scale(S[rows & keyframes.metric])).mean()))
        S[rows, :3, 3] += start - start / unit


def _hang(keyframes: Keyframes, known: int, other: int, S_known_other: Similarities) -> Mask:
    S, moved = keyframes.S_map_keyframe, keyframes.parts == keyframes.parts[other]
    S[moved] = S[known] @ S_known_other @ similarity.invert(S[other]) @ S[moved]
    return moved
