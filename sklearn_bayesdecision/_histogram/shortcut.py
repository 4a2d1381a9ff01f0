"""Faster ways to the best class under histograms in shared bins."""

from collections.abc import Callable
from math import prod

import numpy as np

from .._decision.posterior import LONG_AXIS
from .._decision.shortcuts import Shortcut, rounding_bound
from .._runtime.arrays import Array, gather
from .._runtime.lazy import lazy
from .counts import read_tile
from .lookup import Block, Lookup

_LEAST_WORK = 2**15  # fewer additions do not repay the checks


class LookupShortcut(Shortcut):
    """The sums of finite tables in shared bins, plus finite ``log_priors`` (K,), in float32."""

    most_stretch = 5

    def __init__(self, blocks: Callable[[], list[Block]], log_priors: Array) -> None:
        self._make_blocks, self.log_priors = blocks, log_priors

    @lazy
    def blocks(self) -> list[Block]:
        """They are large, and sparse rows do without them."""
        return self._make_blocks()

    @lazy
    def _lookup(self) -> Lookup:
        """Taking the first class's entries from all keeps the sums, and their errors, small."""
        tables = [table - table[:, :1] for _, _, table in self.blocks]
        # Every row selects just one slot of the first feature.
        tables[0][: self.blocks[0].finder.n_slots[0]] += self.log_priors - self.log_priors[0]
        blocks = [block._replace(table=table) for block, table in zip(self.blocks, tables)]
        return Lookup(blocks, as_contrasts=len(self.log_priors) < LONG_AXIS, dtype=np.float32)

    @lazy
    def _error(self) -> Array:
        size = sum(len(columns) * abs(table).max() for columns, _, table in self._lookup.shared)
        n_terms = max(len(block.columns) for block in self.blocks) + len(self.blocks)
        return np.array(rounding_bound(n_terms) * size, np.float32)

    @lazy
    def _n_cells(self) -> float:
        """How many combinations of slots there are."""
        return prod(float(size) for block in self.blocks for size in block.finder.n_slots)

    def winners(self, X: Array, exact_scores: Callable[[Array], Array]) -> Array:
        """Where many rows must share a combination of slots, one is scored for all."""
        if len(self.log_priors) < 4 or not isinstance(X, np.ndarray) or 4 * self._n_cells > len(X):
            return super().winners(X, exact_scores)
        cells = np.zeros(len(X), np.intp)
        for columns, finder, _ in self.blocks:
            slots, start = finder.slots(read_tile(X, slice(None), columns)), 0
            for own, size in zip(slots, finder.n_slots):
                cells *= size
                cells += own - start
                start += size
        rows = np.zeros(int(self._n_cells), np.intp)
        rows[cells] = np.arange(len(X))
        return self.exact_winners(gather(X, rows), exact_scores).take(cells)

    def pays_in_float32(self, X: Array) -> bool:
        n_classes = len(self.log_priors)
        # With few features, the check costs what the sums save, and many classes tie.
        is_cheap = n_classes >= 4 and X.shape[1] >= (16 if n_classes < 6 else 4)
        return is_cheap and isinstance(X, np.ndarray) and X.size * n_classes > _LEAST_WORK

    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        return self._lookup(X), self._error
