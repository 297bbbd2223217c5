import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jvo.data import Cursor, batches, shuffled_stream
from jvo.data.cache import BoundedCache
from jvo.data.pipeline import as_numpy
from jvo.data.shuffle import shuffled
from jvo.errors import UserError


def load(index, rng):
    return {"index": np.int32(index), "noise": rng.random(2)}


def take(count, cursor, size=10, load=load):
    found = list(itertools.islice(as_numpy(batches(load, size, cursor)), count))
    return {key: np.stack([batch[key] for batch in found]) for key in found[0]}


def test_each_epoch_is_a_new_order_of_all_examples():
    epochs = take(10, Cursor(3, 4, shuffle=True))["index"].reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4
    assert (take(10, Cursor(4, 4, shuffle=True))["index"].ravel() != epochs.ravel()).any()
    assert take(3, Cursor(3, 4))["index"].ravel().tolist() == [*range(10), 0, 1]
    assert not take(2, Cursor(3, 4, shuffle=True), size=1)["index"].any()


@pytest.mark.parametrize("size", [2, 3, 255, 256, 257, 65_536, 65_537])
def test_each_epoch_holds_every_example_once_at_any_size(size):
    epochs = shuffled(np.arange(2 * size), size, seed=5).reshape(2, size)
    assert (np.sort(epochs) == np.arange(size)).all()


@pytest.mark.slow
def test_a_stream_of_65537_examples_gives_the_last_too():
    indices = take(1, Cursor(0, 65_537, shuffle=True), 65_537, lambda index, _: {"index": np.int32(index)})[
        "index"
    ]
    assert (np.sort(indices) == np.arange(65_537)).all()


@given(st.integers(1, 10**15), st.integers(0, 2**63), st.integers(0, 1000))
def test_a_part_of_a_huge_epoch_has_no_repeats(size, seed, epoch):
    part = shuffled(epoch * size + np.arange(min(size, 100)), size, seed)
    assert len(set(part)) == len(part) and 0 <= part.min() <= part.max() < size


def test_every_order_is_as_likely_as_any_other():
    counts = np.unique(shuffled(np.arange(4 * 6000), 4, 0).reshape(-1, 4), axis=0, return_counts=True)[1]
    assert len(counts) == 24 and scipy.stats.chisquare(counts).pvalue > 0.01


def test_hosts_that_do_not_divide_a_batch_give_all_of_it():
    whole = take(2, Cursor(3, 7, shuffle=True))
    parts = [take(2, Cursor(3, 7, shuffle=True, host=host, hosts=3)) for host in range(3)]
    for key, values in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[key] for part in parts], axis=1)[:, :7], values)


def test_hosts_and_a_resumed_stream_see_parts_of_the_same_stream():
    whole = take(6, Cursor(3, 4, shuffle=True))
    parts = [take(2, Cursor(3, 4, first_batch=4, shuffle=True, host=host, hosts=2)) for host in range(2)]
    for key, values in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[key] for part in parts], axis=1), values[4:])
    assert len(np.unique(whole["noise"])) == whole["noise"].size


def test_a_loaders_message_reaches_the_user_alone(capfd):
    def broken(index, rng):
        if index == 7:
            raise UserError("é [7].png: is damaged.\nReplace it.")
        return load(index, rng)

    with pytest.raises(UserError) as caught:
        take(3, Cursor(0, 4), load=broken)
    assert str(caught.value) == "é [7].png: is damaged.\nReplace it."
    assert not capfd.readouterr().err


def test_the_cache_stays_bounded():
    cache, loads = BoundedCache(24), []
    for key in [*range(5), *range(5)]:
        assert cache.get(key, lambda key=key: loads.append(key) or np.full(1, key))[0] == key
    assert loads == [0, 1, 2, 3, 4, 3, 4]


@given(st.integers(1, 20), st.integers(1, 7), st.integers(0, 60))
def test_a_stream_starts_anywhere_without_replay(buffer_size, per_episode, first):
    calls = []

    def episode(rng):
        calls.append(1)
        return rng.random(rng.integers(1, 9))

    def read(first, count):
        return np.stack(
            list(
                itertools.islice(
                    shuffled_stream(episode, per_episode, buffer_size, Cursor(1, 3, first, True, workers=0)),
                    count,
                )
            )
        )

    whole = read(0, first + 4)
    assert len(np.unique(whole)) == whole.size
    calls.clear()
    np.testing.assert_array_equal(read(first, 4), whole[first:])
    assert len(calls) <= (buffer_size + 12) * per_episode


def test_the_buffer_mixes_episodes_and_loses_nothing():
    def first(count, shuffle):
        return next(
            shuffled_stream(lambda rng: rng.random() + np.arange(5), 5, 20, Cursor(1, count, shuffle=shuffle))
        )

    assert set(first(40, False)) <= set(first(400, True))
    assert (np.diff(first(100, True)).round(9) == 1).mean() < 0.2
