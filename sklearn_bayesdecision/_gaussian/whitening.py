"""Squared lengths under many affine maps at once, skipping the zeros of triangular ones."""

import numpy as np

from .._runtime.arrays import Array, working_order
from .._runtime.chunks import row_slices
from .._runtime.memory import require_memory


class Whitening:
    """``|maps[k] @ z|^2`` for maps of shape (K, r, D) and each column z of a (..., D, n) array."""

    def __init__(self, maps: Array) -> None:
        self.n_maps, rank, size = maps.shape
        self.bands = []
        # Thin bands skip more zeros; thick ones keep the products efficient.
        for rows in row_slices(rank, max(16, min(size // 8, 256 // self.n_maps))):
            band = maps[:, rows]
            used = 1 + np.flatnonzero(band.any(axis=(0, 1))).max(initial=0)
            # The last band takes every input, so that a NaN anywhere shows in the result.
            used = size if rows.stop == rank else used
            self.bands.append(np.ascontiguousarray(band[..., :used]).reshape(-1, used))
        self.scratch = size + len(self.bands[0])

    def __call__(self, columns: Array) -> Array:
        total = None
        for band in self.bands:
            white = band @ columns[..., : band.shape[1], :]
            white = white.reshape(*white.shape[:-2], self.n_maps, -1, white.shape[-1])
            squares = np.einsum("...rn,...rn->...n", white, white)
            total = squares if total is None else np.add(total, squares, out=total)
        assert total is not None
        return total


def affine_maps(whiteners: Array, offsets: Array) -> Array:
    """Maps (K, r, 1 + d) that take ``[1, z]`` to ``whiteners[k] @ (z - offsets[k])``."""
    shape = len(offsets), max(whiteners.shape[1], 1), 1 + offsets.shape[1]
    require_memory(16 * np.prod(shape, dtype=float), "Whitening each class", "Use fewer features.")
    maps = np.zeros(shape)
    maps[:, : whiteners.shape[1], :1] = -whiteners @ offsets[:, :, None]
    maps[:, : whiteners.shape[1], 1:] = whiteners
    return maps


def with_ones(X: Array, centre: Array) -> Array:
    """The columns ``[1, x - centre]``: shape (1 + d, n)."""
    rows = np.empty((len(X), 1 + X.shape[1]), order=working_order(X))
    rows[:, 0] = 1.0
    np.subtract(X.T, centre[:, None], out=rows.T[1:], dtype=np.float64)
    return rows.T
