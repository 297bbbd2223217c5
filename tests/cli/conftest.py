import json

import pytest


@pytest.fixture
def score(jvo):
    def call(*arguments):
        status, out, err = jvo("eval", *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return call
