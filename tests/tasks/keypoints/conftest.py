import pytest

from jvo.tasks.keypoints import GarmentsConfig, write_garments


@pytest.fixture(scope="session")
def garments(tmp_path_factory):
    """A data set in FashionAI's layout, with COCO files too."""
    root = tmp_path_factory.mktemp("garments")
    write_garments(root, GarmentsConfig(train=10, val=5))
    return root
