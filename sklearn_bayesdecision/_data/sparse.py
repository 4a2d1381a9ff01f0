"""Sparse matrices, which become dense a chunk at a time."""

from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from .._runtime.arrays import Array
from .._runtime.lazy import lazy

# A table this small is made dense whole, in less time than scipy takes to pick a row.
_FEW_VALUES = 2**17


class SparseRows:
    """Stands in for a 2-D array. Indexing it gives the dense rows, or rows and columns, asked for.

    Absent entries are 0. ``X[:]`` is all of it, so use ``subset`` for more rows than a chunk.
    """

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix if isinstance(matrix, csr_array) else csr_array(matrix)
        self.shape: tuple[int, int] = self.matrix.shape
        self.size = self.shape[0] * self.shape[1]
        self.dtype: np.dtype[Any] = self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, None)
        if isinstance(columns, slice) and columns == slice(0, self.shape[1]):
            columns = None
        if self.size <= _FEW_VALUES:
            return self._dense[rows][:, slice(None) if columns is None else columns].copy()
        chosen = self.sparse_rows(rows)
        return (chosen if columns is None else chosen[:, columns]).toarray()

    @lazy
    def _dense(self) -> Array:
        return self.matrix.toarray()

    def sparse_rows(self, rows: Array | slice) -> Any:
        """A CSR array of these rows. That of a run of rows is a view, where scipy would copy."""
        matrix = self.matrix
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return matrix[rows]
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return matrix
        bounds = matrix.indptr[start : stop + 1]
        entries = slice(bounds[0], bounds[-1])
        arrays = matrix.data[entries], matrix.indices[entries], bounds - bounds[0]
        return csr_array(arrays, shape=(len(bounds) - 1, self.shape[1]))

    def subset(self, rows: Array | slice) -> "SparseRows":
        return SparseRows(self.sparse_rows(rows))


class SparseChunks(SparseRows):
    """The same rows, for code that takes its chunks sparse."""

    def __getitem__(self, index: Any) -> Any:
        return self.sparse_rows(index)


def selection(
    places: Array, n_places: int, dtype: Any = np.float64, transposed: bool = False
) -> Any:
    """The sparse matrix (n, n_places) with ones at the ``places`` (n, c), or its transpose."""
    # scipy's checks of a new matrix take longer than a small product, and hold the GIL.
    matrix = copy(_blank_selection(*places.shape, n_places, np.dtype(dtype), transposed))
    matrix.indices = places.astype(matrix.indptr.dtype, "C").ravel()
    return matrix


@lru_cache(4)
def _blank_selection(n_rows: int, per_row: int, n_places: int, dtype: Any, transposed: bool) -> Any:
    size = n_rows * per_row
    index = np.int32 if max(size, n_places) < 2**31 else np.int64
    starts = np.arange(0, size + 1, per_row, dtype=index)
    entries = np.ones(size, dtype), np.zeros(size, index), starts
    if transposed:
        return csc_array(entries, (n_places, n_rows))
    return csr_array(entries, (n_rows, n_places))


def without_duplicates(matrix: Any) -> Any:
    """A CSR or CSC matrix with one stored value in each place, which may be the matrix itself."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
