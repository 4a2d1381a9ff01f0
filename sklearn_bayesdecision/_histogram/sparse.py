"""The passes over sparse rows, in time that follows the stored values rather than the shape.

Each gives what its dense twin would: the zeros are dealt with all at once, by subtraction.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._data.rows import Table
from .._data.sparse import SparseRows, without_duplicates
from .._decision.posterior import by_class
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, row_slices
from .bins import BinFinder


class SparseChunks(SparseRows):
    """Rows whose chunks stay sparse, so that a chunk of a very wide matrix is still small."""

    def __init__(self, rows: SparseRows) -> None:
        super().__init__(rows.matrix)
        self.rows = rows

    def __getitem__(self, index: Any) -> Any:
        return self.rows.subset(index)


def is_plain_sparse(X: Any) -> bool:
    """Whether ``X`` has no categories, so that its stored values are the numbers, and few of
    those, so that these passes beat the dense ones."""
    return type(X) is SparseRows and is_mostly_zeros(X)


def is_mostly_zeros(X: SparseRows) -> bool:
    return 4 * X.matrix.nnz < X.size


def _entries(table: Table) -> Iterator[tuple[Array, Array, Array, Array | None]]:
    """The stored values that have a weight, with their columns, classes and weights, in chunks."""
    X: Any = table.X
    for rows in row_slices(len(X), CHUNK_VALUES * len(X) // max(X.matrix.nnz, 1)):
        matrix = without_duplicates(X.sparse_rows(rows))
        owners = np.arange(rows.start, rows.stop).repeat(np.diff(matrix.indptr))
        kept = slice(None) if table.weights is None else table.weights[owners] > 0
        values, owners = matrix.data[kept].astype(np.float64), owners[kept]
        weights = None if table.weights is None else table.weights[owners]
        yield values, matrix.indices[kept], table.codes[owners].astype(np.intp), weights


def sparse_extremes(table: Table, numeric: Array, per_class: bool) -> Array:
    """The least and the greatest value (2, G, d) of the columns ``numeric``."""
    n_rows = table.class_totals()[0] if per_class else np.array([table.n_rows])
    n_stored = np.zeros((len(n_rows), table.n_features))
    found = np.full((2, *n_stored.shape), np.nan)
    for values, columns, codes, _ in _entries(table):
        places = columns + codes * table.n_features if per_class else columns
        np.add.at(n_stored.ravel(), places, 1.0)
        np.fmin.at(found[0].ravel(), places, values)
        np.fmax.at(found[1].ravel(), places, values)
    zero = np.where(n_stored < n_rows[:, None], 0.0, np.nan)
    return np.array([np.fmin(found[0], zero), np.fmax(found[1], zero)])[..., numeric]


def sparse_counts(table: Table, finder: BinFinder, numeric: Array) -> Array:
    """The weight (K, d, L + 2) in each slot of ``finder``, for the columns ``numeric``."""
    n_layouts, n_features, n_slots = finder.shape
    counts = np.zeros((table.n_classes, n_features, n_slots))
    n_stored = np.zeros(counts.shape[:2])
    feature_of = np.full(table.n_features, -1)
    feature_of[numeric] = np.arange(n_features)
    for values, columns, codes, weights in _entries(table):
        kept = slice(None) if n_features == table.n_features else feature_of[columns] >= 0
        features, codes = feature_of[columns[kept]], codes[kept]
        if n_layouts > 1:
            slots = finder.slots(values[kept], (features, codes))
        else:
            slots = finder.slots(values[kept], (features, 0)) + codes * counts[0].size
        np.add.at(counts.ravel(), slots, 1.0 if weights is None else weights[kept])
        np.add.at(n_stored.ravel(), codes * n_features + features, 1.0)
    n_rows, weight = table.class_totals()[..., None]
    of_zeros = np.maximum(weight - counts.sum(axis=2), 0.0) * (n_stored < n_rows)
    slots = finder.slots(np.zeros((n_features, n_layouts)), np.s_[:, :]).T
    counts.reshape(table.n_classes // n_layouts, -1)[:, slots.ravel()] += of_zeros.reshape(
        -1, slots.size
    )
    return counts


class SparseLookup:
    """Sums of table entries in shared bins: that of a row of zeros, and what each value adds."""

    def __init__(self, finder: BinFinder, table: Array) -> None:
        self.finder = finder
        of_zero = table[finder.slots(np.zeros((finder.shape[1], 1)))]  # (d, 1, K)
        self.baseline = of_zero.sum(axis=0)
        self.changes = (table.reshape(*finder.shape[1:], -1) - of_zero).reshape(table.shape)

    def __call__(self, X: Any) -> Array:
        """From sparse rows (n, d) to (K, n)."""
        matrix = without_duplicates(X.matrix)
        slots = self.finder.slots(matrix.data, (matrix.indices, 0))
        one_hot = csr_array(
            (np.ones(len(slots)), slots, matrix.indptr), (len(X), len(self.changes))
        )
        scores = by_class(one_hot @ self.changes)
        scores += self.baseline.T
        return scores
