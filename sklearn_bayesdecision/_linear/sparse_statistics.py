"""Sparse rows as their own statistics, where they have fewer values than their moments."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from .._data.rows import Rows, Table
from .._data.sparse import SparseRows, without_duplicates
from .._gaussian.moments import KINDS, Moments
from .._gaussian.summarise import summarise
from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.lazy import lazy

# Values in more than this share of the places are multiplied faster dense.
DENSE_SHARE = 0.12
# Moments are faster for fewer values than this, and for tall tables of fewer features than that.
_FEWEST_VALUES, _FEWEST_FEATURES = 2**18, 512


@record("sparse rows")
@dataclass(frozen=True, eq=False)
class SparseStatistics:
    """The n rows of non-zero weight, as the arrays of a CSR matrix with no duplicates."""

    values: Array
    columns: Array
    starts: Array  # (n + 1,)
    n_features: int
    codes: Array  # (n,)
    weights: Array  # (n,)
    n_classes: int
    kind: str  # of the moments that they stand for

    @classmethod
    def of(cls, rows: Rows, kind: str) -> Self | None:
        """None unless the rows are sparse and of many features, with values of moderate size."""
        if not isinstance(rows, Table) or type(X := rows.X) is not SparseRows:
            return None
        n_features, n_stored = rows.n_features, X.matrix.nnz
        is_large = X.size > _FEWEST_VALUES and n_features > min(rows.n_rows, _FEWEST_FEATURES)
        if not is_large or n_stored > min(DENSE_SHARE * X.size, n_features**2):
            return None
        weights = np.ones(len(X)) if rows.weights is None else rows.weights
        kept = np.flatnonzero(weights)
        matrix = without_duplicates(X.matrix[kept]).astype(np.float64, copy=False)
        matrix.eliminate_zeros()
        sizes = abs(matrix.data)
        if not (len(sizes) and 1e-50 < sizes.min() <= sizes.max() < 1e50):
            return None  # missing or extreme values need the careful way
        arrays = matrix.data, matrix.indices, matrix.indptr
        return cls(*arrays, n_features, rows.codes[kept], weights[kept], rows.n_classes, kind)

    @property
    def matrix(self) -> Any:
        shape = len(self.codes), self.n_features
        return csr_array((self.values, self.columns, self.starts), shape)

    @lazy
    def count(self) -> Array:
        return np.bincount(self.codes, None, self.n_classes)

    @lazy
    def weight(self) -> Array:
        return np.bincount(self.codes, self.weights, self.n_classes)

    def with_columns(self, is_kept: Array) -> Self:
        """Without the other columns, which must be empty."""
        places = (is_kept.cumsum() - 1).astype(self.columns.dtype)
        return replace(self, columns=places[self.columns], n_features=int(places[-1]) + 1)

    def regroup(self, positions: Array, n_classes: int) -> Self:
        return replace(self, codes=positions[self.codes], n_classes=n_classes)

    def reweighted(self, factors: Array) -> Self:
        return replace(self, weights=self.weights * factors[self.codes])

    def moments(self) -> Moments:
        """The dense statistics of the same rows, which can merge."""
        X: Any = SparseRows(self.matrix)
        weights = None if (self.weights == 1).all() else self.weights
        return summarise(Table(X, self.codes, weights, self.n_classes), KINDS[self.kind])
