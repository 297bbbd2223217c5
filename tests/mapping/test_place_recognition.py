"""The index finds the keyframe that a noisy view came from."""

import numpy as np
import pytest

from jvo.mapping.matching import shifted
from jvo.mapping.place_recognition import SHIFTS, PlaceIndex

RNG = np.random.default_rng(0)
HISTOGRAMS = RNG.gamma(1, 1, (150, 100, 128))
EVERYWHERE = np.ones(len(HISTOGRAMS), bool)


def descriptors(keyframe):
    noisy = HISTOGRAMS[keyframe] + 0.3 * RNG.standard_exponential((100, 128))
    return np.uint8(512 * np.sqrt(noisy / noisy.sum(1, keepdims=True)))


@pytest.fixture(scope="module")
def index():
    index = PlaceIndex()
    for keyframe in range(len(HISTOGRAMS)):
        index.add(keyframe, descriptors(keyframe))
    return index


@pytest.mark.parametrize(("keyframe", "octaves"), [(0, 0), (70, 1), (149, -1)])
def test_the_most_votes_go_to_the_same_place_and_scale(index, keyframe, octaves):
    votes = index.votes(shifted(descriptors(keyframe), octaves), EVERYWHERE, SHIFTS)
    assert np.unravel_index(votes.argmax(), votes.shape) == (SHIFTS.index(octaves), keyframe)


def test_a_keyframe_that_is_not_allowed_gets_none(index):
    assert index.votes(descriptors(7), np.arange(len(HISTOGRAMS)) != 7, SHIFTS).max() < 1


def test_a_pattern_that_repeats_without_end_hides_no_other_place():
    index = PlaceIndex()
    index.add(0, descriptors(0))
    for keyframe in range(1, 30):
        index.add(keyframe, descriptors(1)[:1].repeat(300, 0) if keyframe % 2 else descriptors(2)[:0])
    assert index.votes(descriptors(0), EVERYWHERE[:30], (0,))[0, 0] > 20
