from pathlib import Path

import pytest

from jvo.benchmark.naming import SequenceIndex, words_of
from jvo.benchmark.result_names import result_names
from jvo.errors import UserError


@pytest.mark.parametrize(
    "expected",
    [
        {"kitti/sequences/00": "00", "kitti/sequences/01/": "01"},
        {"7scenes/chess/seq-01": "chess/seq-01", "7scenes/chess/seq-02": "chess/seq-02"},
        {"air/office/Easy/P001": "office/Easy/P001", "euroc/MH_01_easy/mav0": "MH_01_easy/mav0"},
        {"a/day/walk": "a/day/walk", "b/day/Walk": "b/day/Walk", "b/day/run": "run"},
        {"a/walk": "walk", "b/.hidden": "hidden", "a/x/../drive": "drive"},
        {"a/chess": "a/chess", "b/chess/seq-01": "b/chess/seq-01"},
    ],
)
def test_a_name_is_as_long_as_it_takes_and_leads_back_to_its_sequence(expected):
    names = result_names([Path("/data", path) for path in expected])
    assert names == [Path(name) for name in expected.values()]
    index = SequenceIndex({path: [*filter(None, map(words_of, Path(path).parts))] for path in expected})
    assert [index.match([*name.parts, "trajectory"]).sequences for name in names] == [[x] for x in expected]


def test_a_file_loses_its_suffix_and_two_that_differ_only_there_are_refused(tmp_path):
    for name in "walk.mp4", "walk.mkv", "run.bag":
        (tmp_path / name).touch()
    assert result_names([tmp_path / "walk.mp4", tmp_path / "run.bag"]) == [Path("walk"), Path("run")]
    with pytest.raises(UserError, match="would share"):
        result_names([tmp_path / "walk.mp4", tmp_path / "walk.mkv"])
