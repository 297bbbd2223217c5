import pytest

from jvo.errors import UserError
from jvo.support.rows import RowFiles
from tests.disks import files_of_at_most


def test_a_disk_that_fills_leaves_the_same_whole_rows_in_each_file(tmp_path):
    with RowFiles(tmp_path) as files:
        with files_of_at_most(25), pytest.raises(UserError, match=r"long.csv: cannot be written \(File too"):
            for number in range(9):
                files.append({"short.txt": f"{number}\n", "long.csv": f"{number},2345678\n"})
        with pytest.raises(UserError):  # There is room again, but row 2 is lost.
            files.append({"short.txt": "3\n"})
    assert (tmp_path / "short.txt").read_text() == "0\n1\n"
    assert (tmp_path / "long.csv").read_text() == "0,2345678\n1,2345678\n"


def test_an_earlier_file_is_added_to_only_when_resuming(tmp_path):
    (tmp_path / "rows").write_text("0\n")
    with RowFiles(tmp_path) as files, pytest.raises(UserError, match="File exists"):
        files.append({"rows": "1\n"})
    with RowFiles(tmp_path, resume=True) as files:
        files.append({"rows": "2\n"})
    assert (tmp_path / "rows").read_text() == "0\n2\n"
