"""A program written against a release keeps working."""

from docs import reference


def test_every_pinned_name_flag_and_key_is_kept_and_every_new_one_is_pinned():
    pinned, current = reference.pinned_surface(), reference.public_surface()
    assert reference.breaks(pinned, current) == []
    assert pinned == current, "run `make reference`"


def test_the_config_reference_is_current():
    assert reference.REFERENCE.read_text() == reference.config_reference(), "run `make reference`"


def test_a_break_is_told_from_an_addition():
    old = {"f": ["1:a!", "2:b", "c"]}
    assert reference.breaks(old, {"f": ["1:a", "2:b", "3:d", "c"], "g": ["1:x!"]}) == []
    assert reference.breaks(old, {}) == ["f is gone"]
    assert reference.breaks(old, {"f": ["1:a!", "2:d", "3:b", "c!"]}) == ["f has lost 2:b", "f now needs c!"]
