"""Sparse matrices, which become dense a chunk at a time."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._runtime.arrays import Array


class SparseRows:
    """Stands in for a 2-D array. Indexing it gives the dense rows, or rows and columns, asked for.

    Absent entries are 0. ``X[:]`` is all of it, so use ``subset`` for more rows than a chunk.
    """

    ndim = 2

    def __init__(self, matrix: Any) -> None:
        self.matrix = csr_array(matrix)
        self.shape: tuple[int, int] = self.matrix.shape
        self.size = self.shape[0] * self.shape[1]
        self.dtype: np.dtype[Any] = self.matrix.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        rows, columns = index if isinstance(index, tuple) else (index, None)
        chosen = self.matrix[rows]
        return (chosen if columns is None else chosen[:, columns]).toarray()

    def subset(self, rows: Array | slice) -> "SparseRows":
        return SparseRows(self.matrix[rows])
