"""A disk that fills."""

import contextlib
import resource


@contextlib.contextmanager
def files_of_at_most(size):
    """Writing past it fails as writing to a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
