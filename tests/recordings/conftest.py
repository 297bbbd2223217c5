import pytest

from jvo.errors import UserError


@pytest.fixture
def refusal(capfd):
    """The message of the UserError that a call raises. Nothing else may be printed, even by a C library."""

    def call(function, *arguments, **options):
        with pytest.raises(UserError) as caught:
            function(*arguments, **options)
        assert capfd.readouterr() == ("", "")
        return str(caught.value)

    return call
