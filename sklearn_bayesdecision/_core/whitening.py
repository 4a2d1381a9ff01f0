"""Squared lengths under many affine maps at once, skipping the zeros of triangular ones."""

import numpy as np

from .arrays import Array
from .chunks import row_slices


class Whitening:
    """``|maps[k] @ z|^2`` for maps of shape (K, r, D) and each column z of a (..., D, n) array."""

    def __init__(self, maps: Array) -> None:
        self.n_maps, rank, size = maps.shape
        self.bands = []
        # Thin bands skip more zeros; thick ones keep the products efficient.
        for rows in row_slices(rank, max(16, min(size // 8, 256 // self.n_maps))):
            band = maps[:, rows]
            used = np.trim_zeros(band.any(axis=(0, 1)), "b").size
            # The last band takes every input, so that a NaN anywhere shows in the result.
            used = size if rows.stop == rank else used
            self.bands.append(np.ascontiguousarray(band[..., :used]).reshape(-1, max(used, 1)))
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
