import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.data import Cursor, batches, shuffled_stream
from jvo.data.cache import BoundedCache
from jvo.data.pipeline import as_numpy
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
                    shuffled_stream(episode, per_episode, buffer_size, Cursor(1, 3, first, True)), count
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
