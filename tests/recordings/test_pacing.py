"""Which frames are dropped, by a simulated clock: a source, a queue between, and a reader of fixed speed."""

import numpy as np
import pytest

from jvo.recordings.pacing import Pace

RATE_HZ, COMPILING = 30, 40.0


def lags(source_speed, reader_hz, seconds=600):
    """For each frame that is read, its number and how long after its stamp. `reader_hz` takes the stamp."""
    stamps = np.arange(seconds * RATE_HZ) / RATE_HZ
    arrivals, now, pace, read = stamps / source_speed, COMPILING, Pace(opened=0, ready=COMPILING), {}
    for number, stamp in enumerate(stamps):
        idle = max(arrivals[number] - now, 0)
        now += idle
        if not (pace.is_late(stamp, now, idle) and (arrivals[number + 1 : number + 2] <= now).any()):
            read[number] = now - stamp
            now += 1 / reader_hz(stamp)
    return read


@pytest.mark.parametrize("source_speed", [0.5, 1, 2, 1000])
def test_a_reader_that_keeps_pace_loses_nothing_to_its_start_or_to_slow_keyframes(source_speed):
    read = lags(source_speed, lambda stamp: 8 if round(stamp * RATE_HZ) % 10 == 0 else 100)
    assert len(read) == 600 * RATE_HZ


def test_a_file_that_the_reader_is_ahead_of_may_pause_it():
    assert len(lags(1000, lambda stamp: 0.2 if stamp == 10 else 100)) == 600 * RATE_HZ


@pytest.mark.parametrize("source_speed", [1, 1000])
def test_a_slow_reader_drops_evenly_and_makes_good_its_start(source_speed):
    read = lags(source_speed, lambda _: 10)
    assert np.diff(list(read)).max() <= 4
    assert max(lag for number, lag in read.items() if number > 300 * RATE_HZ) < 0.25


def test_a_reader_that_slows_down_later_has_no_credit_from_its_start():
    read = lags(1, lambda stamp: 100 if stamp < 200 else 10)
    assert max(lag for number, lag in read.items() if number > 100 * RATE_HZ) < 0.25
