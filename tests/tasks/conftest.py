import sys
from unittest import mock

import pytest


@pytest.fixture
def timm():
    pytest.importorskip("torch")
    # timm imports torchvision for its data tools, which these models never call.
    parts = [
        "",
        ".ops",
        ".ops.misc",
        ".transforms",
        ".transforms.functional",
        ".datasets",
        ".models",
        ".models.feature_extraction",
    ]
    stand_in = mock.MagicMock(FrozenBatchNorm2d=type("FrozenBatchNorm2d", (), {}))
    sys.modules.update({f"torchvision{part}": stand_in for part in parts if "torchvision" not in sys.modules})
    return pytest.importorskip("timm")
