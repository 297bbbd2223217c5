import pytest

from jvo.tasks.pairs import generate


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A data set in each layout, as `<root>/<layout>/<split>`."""
    root = tmp_path_factory.mktemp("generated")
    for layout in ("resized", "full"):
        generate(root / layout, layout=layout, train_rooms=1, val_rooms=1, episodes=1, share=0.3)
    return root
