"""The training statistics of each split of a search."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from math import prod

import numpy as np

from .._data.rows import Table
from .._runtime.arrays import Array
from .moments import KINDS
from .row_moments import keeps_rows
from .statistics import GaussianStatistics, count_distinct
from .summarise import refuse_unsquarable, summarise

# The folds' own statistics are kept if they take no more than this, or half as much as the rows.
_SMALL_VALUES = 2**22


class FoldStatistics:
    """Merged from the test folds' own where those tile the rows, so that each row is read once."""

    def __init__(self, table: Table, splits: list[tuple[Array, Array]], kinds: set[str]) -> None:
        self.table, self.splits = table, splits
        self.richest = next(iter(kinds)) if len(kinds) == 1 else "full"
        parts = self._test_statistics()
        self.before = list(accumulate(parts, GaussianStatistics.merge))
        self.after = list(accumulate(parts[::-1], GaussianStatistics.merge))[::-1]
        if parts:
            refuse_unsquarable(self.before[-1].moments)

    def _test_statistics(self) -> list[GaussianStatistics]:
        table, kind = self.table, KINDS[self.richest]
        shape = table.n_classes, table.n_features
        size = 3 * len(self.splits) * (prod(kind.scatter_shape(*shape)) + 3 * prod(shape))
        if size > max(table.X.size // 2, _SMALL_VALUES) or keeps_rows(kind, table.n_rows, *shape):
            return []
        parts = []
        for _, test in self.splits if _is_partition(self.splits, len(table.X)) else ():
            rows = table.subset(test)
            moments = summarise(rows, kind, as_matrices=True)
            if (
                moments.count.sum() < rows.n_rows
                or (moments.observed < moments.weight[:, None]).any()
            ):
                return []
            parts.append(GaussianStatistics(moments, count_distinct(rows, self.richest)))
        return parts

    def of_all(self, kind: str) -> GaussianStatistics:
        if self.before:
            return self.before[-1].reduced_to(kind)
        return GaussianStatistics.gather(self.table, kind)

    def of_fold(self, i: int, kind: str) -> GaussianStatistics:
        if not self.before:
            return GaussianStatistics.gather(self.table.subset(self.splits[i][0]), kind)
        others = self.before[:i][-1:] + self.after[i + 1 :][:1]
        return reduce(GaussianStatistics.merge, others).reduced_to(kind)


def _is_partition(splits: list[tuple[Array, Array]], n_rows: int) -> bool:
    """Whether each row is tested once, and trains in every other split."""

    def cover(parts: Sequence[Array]) -> bool:
        rows = np.concatenate(parts)
        return len(rows) == n_rows and bool(np.bincount(rows, minlength=n_rows).all())

    return len(splits) > 1 and cover([test for _, test in splits]) and all(map(cover, splits))
