"""Small batches of a stream, held until there are enough to summarise at full speed.

Summarising has a fixed cost that exceeds a small batch's arithmetic, and cannot use threads.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.rows import Table
from .._runtime.lazy import lazy

# Larger batches take longer to copy than holding them saves.
LARGEST_BATCH = 2**17
_MOST_VALUES, _MOST_BATCHES = 2**20, 64
# No stream is long enough for the squares of values below this to overflow.
_MODERATE = 1e100


@dataclass(frozen=True, eq=False)
class HeldRows:
    """The ``earlier`` statistics, and rows ``start`` to ``stop`` of ``room``, which they lack.

    Rows are only ever added past ``stop``, so an older state stays whole.
    """

    earlier: Any
    summarise: Callable[[Table, Any], Any]  # rows and earlier statistics to the merged ones
    room: Table
    start: int = 0
    stop: int = 0

    @classmethod
    def for_batches_like(
        cls, batch: Table, earlier: Any, summarise: Callable[[Table, Any], Any]
    ) -> Self:
        n_rows = len(batch.X) * min(_MOST_VALUES // batch.X.size, _MOST_BATCHES)
        X, codes = np.empty((n_rows, batch.n_features)), np.empty(n_rows, batch.codes.dtype)
        return cls(earlier, summarise, Table(X, codes, None, batch.n_classes))

    @lazy
    def statistics(self) -> Any:
        """Of all the rows so far."""
        return self.summarise(self.room.take(slice(self.start, self.stop)), self.earlier)

    def has_room_for(self, n_rows: int) -> bool:
        return self.stop + n_rows <= len(self.room.X)

    def with_batch(self, batch: Table) -> Self | None:
        """None if it has a missing, infinite or huge value, which must be dealt with at once."""
        place = slice(self.stop, self.stop + len(batch.X))
        if not -_MODERATE < float(batch.X.min()) <= float(batch.X.max()) < _MODERATE:
            return None
        self.room.X[place], self.room.codes[place] = batch.X, batch.codes
        if "statistics" in vars(self):
            return type(self)(self.statistics, self.summarise, self.room, place.start, place.stop)
        return type(self)(self.earlier, self.summarise, self.room, self.start, place.stop)
