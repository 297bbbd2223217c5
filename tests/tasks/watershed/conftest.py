import pytest

from jvo.tasks.watershed import ScoresConfig, write_scores


@pytest.fixture(scope="session")
def score_pages(tmp_path_factory):
    """A data set in the layout of DeepScores 2017. Copy it before changing it."""
    root = tmp_path_factory.mktemp("scores")
    write_scores(root, ScoresConfig(train=8, val=3, test=2, side=64))
    return root
