"""A place in a stream of examples. It is all the state that input has, so resuming replays nothing."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Cursor(NamedTuple):
    """Asks a task for an endless stream of this host's share of each global batch."""

    seed: int
    batch_size: int  # Over all hosts.
    first_batch: int = 0
    shuffle: bool = False  # When off, position p of the stream is example p % size.
    host: int = 0
    hosts: int = 1

    def positions(self, batch: int) -> Int[np.ndarray, " share"]:
        """The places in the stream of this host's examples in a batch."""
        share = self.batch_size // self.hosts
        return batch * self.batch_size + self.host * share + np.arange(share)
