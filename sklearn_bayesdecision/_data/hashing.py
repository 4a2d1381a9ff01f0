"""Hashes of rows of numbers. Saved models hold them, so they must never change."""

from functools import lru_cache
from typing import Any

import numpy as np

from .._runtime.arrays import Array
from .sparse import without_duplicates

_SHORT_ROW = 8  # numpy is slow to add along rows shorter than this


def hash_rows(X: Array) -> Array:
    """Evenly spread 64-bit hashes (n,) of dense rows (n, d), the same for any dtype and order."""
    words = _words(X, "F" if X.shape[1] < _SHORT_ROW else "K")
    return _mixed(np.einsum("ij,j->i", words, _multipliers(X.shape[1])))


def hash_sparse_rows(matrix: Any) -> Array:
    """The same for a CSR matrix, whose zeros add nothing to the sums."""
    matrix = without_duplicates(matrix)
    sums = np.zeros(matrix.nnz + 1, dtype=np.uint64)
    np.cumsum(
        _words(matrix.data, "K") * _multipliers(matrix.shape[1])[matrix.indices], out=sums[1:]
    )
    return _mixed(np.diff(sums[matrix.indptr]))


def _words(values: Array, order: Any) -> Array:
    # Adding 0 turns -0.0 into 0.0. Round numbers differ in their leading bytes alone. Swapped,
    # those are the low ones, which a product carries into every bit of the sum.
    return np.add(values, 0.0, dtype=np.float64).astype(">f8", order).view("<u8")


def _mixed(sums: Array) -> Array:
    """A sum alone would space rows on a lattice too evenly."""
    sums ^= sums >> np.uint64(32)
    sums *= np.uint64(0x9E3779B97F4A7C15)
    return sums


@lru_cache(8)
def _multipliers(n_features: int) -> Array:
    """Odd random numbers, from the raw stream of PCG64, which numpy keeps stable."""
    return np.random.PCG64(0).random_raw(n_features) | np.uint64(1)
