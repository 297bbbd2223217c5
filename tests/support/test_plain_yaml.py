import pytest
from hypothesis import given
from hypothesis import strategies as st

from jvo.errors import UserError
from jvo.support.plain_yaml import format_yaml, parse_yaml

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("01.e-:_ay# ")
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab1"), inner))


@given(values)
def test_written_values_read_back(value):
    assert parse_yaml(format_yaml(value), "x") == value


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-05", 1e-5), ("2.5E3", 2500.0), ("00", "00"), ("010", "010"), ("1:30", "1:30"), ("10_000", 10000)],
)
def test_scalars_mean_what_people_mean(text, value):
    assert repr(parse_yaml(text, "x")) == repr(value)


def test_tags_build_nothing():
    assert parse_yaml("!!python/object/apply:os.getcwd [a]", "x") == ["a"]
    assert parse_yaml("K: !!opencv-matrix {rows: 3}", "x") == {"K": {"rows": 3}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "f.yaml:2: the key 'a' is given twice"),
        ("a:\n\tb: 2", "f.yaml:2: .* spaces, not tabs"),
        ("[" * 5000, "nesting"),
        ("a: &a [*a]", "its own anchor"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)),
            "more values",
        ),
        ("!!int x", "not valid YAML"),
    ],
    ids=range(6),
)
def test_bad_yaml_names_its_place(text, message):
    with pytest.raises(UserError, match=message):
        parse_yaml(text, "f.yaml")
