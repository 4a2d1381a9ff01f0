"""Hashes of rows of numbers. Saved models hold them, so they must never change."""

from functools import lru_cache

import numpy as np

from .._runtime.arrays import Array

_SHORT_ROW = 8  # numpy is slow to add along rows shorter than this


def hash_rows(X: Array) -> Array:
    """Evenly spread 64-bit hashes (n,) of dense rows (n, d), the same for any dtype and order."""
    # Adding 0 turns -0.0 into 0.0. Round numbers differ in their leading bytes alone. Swapped,
    # those are the low ones, which a product carries into every bit of the sum.
    words = np.add(X, 0.0, dtype=np.float64).astype(">f8", "F" if X.shape[1] < _SHORT_ROW else "K")
    hashes = np.einsum("ij,j->i", words.view("<u8"), _multipliers(X.shape[1]))
    hashes ^= hashes >> np.uint64(32)  # a sum alone would space rows on a lattice too evenly
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


@lru_cache(8)
def _multipliers(n_features: int) -> Array:
    """Odd random numbers, from the raw stream of PCG64, which numpy keeps stable."""
    return np.random.PCG64(0).random_raw(n_features) | np.uint64(1)
