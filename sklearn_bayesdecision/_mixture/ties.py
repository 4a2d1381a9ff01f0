"""Keep components from collapsing on values that many rows share.

On a count, a flag or a spike at zero, a component can shrink to a single value and gain any
likelihood. Which class does so is chance, and would then decide every row that has the value.
"""

import numpy as np

from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks

# Values are equal this often in a small sample, or in 8-bit pixels, to no harm. From the second
# chance on, a column is widened in full.
_HARMLESS_TIES, _HARMFUL_TIES = 0.06, 0.15
_SAMPLE_ROWS = 1024


def widening_for(chances: Array) -> Array:
    """The variance to add, in pooled units. A rare flag gets most: its ones lie far out."""
    chances = np.interp(chances, [_HARMLESS_TIES, _HARMFUL_TIES, 1], [0, _HARMFUL_TIES, 0.99])
    return chances / np.sqrt(1 - chances)


def tie_chances(X: Array, weights: Array) -> Array:
    """The chance (d,) that two rows of ``X`` (n, d) have the same value, or 0 if it is slight."""
    is_even = weights.min() == weights.max()

    def chance(column: Array, weights: Array) -> float:
        order = column.argsort()[: np.count_nonzero(column == column)]
        values, weights = column[order], weights[order]
        if not len(values):
            return 0.0
        totals = np.add.reduceat(weights, np.flatnonzero(np.diff(values, prepend=np.inf)))
        return totals @ totals / totals.sum() ** 2

    def of_column(j: int) -> float:
        some = slice(None, None, len(X) // _SAMPLE_ROWS | 1)
        if is_even and some.step > 1 and chance(X[some, j], weights[some]) < _HARMLESS_TIES / 2:
            return 0.0
        return chance(X[:, j], weights)

    return np.array(map_chunks(of_column, range(X.shape[1])))
