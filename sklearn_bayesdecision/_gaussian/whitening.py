"""Kernels for K quadratic forms at once: ``|maps[k] @ [1, z]|^2`` for each column of a chunk."""

import numpy as np

from .._decision.affine import HARMLESS
from .._decision.shortcuts import Shortcut, largest_finite, rounding_bound, suits_float32
from .._runtime.arrays import Array, thin_product, working_order
from .._runtime.chunks import row_slices
from .._runtime.lazy import lazy
from .._runtime.memory import require_memory


class Whitening:
    """Applies maps (K, r, D) to the columns of a (..., D, n) array, skipping triangles' zeros."""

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


class PairwiseProducts:
    """The same from the products of all pairs of inputs, which K classes share."""

    def __init__(self, maps: Array, dtype: type = np.float64) -> None:
        forms = maps.swapaxes(1, 2) @ maps
        first, second = np.tril_indices(maps.shape[2])
        coef = forms[:, first, second] * np.where(first == second, 1, 2)
        self.coef: Array = np.asfortranarray(coef, dtype)
        self.scratch = sum(self.coef.shape)

    def __call__(self, columns: Array) -> Array:
        columns = np.ascontiguousarray(columns)
        products, start = np.empty((self.coef.shape[1], columns.shape[1]), columns.dtype), 0
        for i, column in enumerate(columns, 1):
            np.multiply(columns[:i], column, out=products[start : start + i])
            start += i
        return thin_product(self.coef, products.T)


def quadratic_kernel(
    maps: Array, scale: Array, dtype: type = np.float64
) -> Whitening | PairwiseProducts:
    """The faster kernel for ``maps`` (K, r, 1 + d) of rows whose spread is about ``scale`` (d,)."""
    if 2 * len(maps) > maps.shape[2] + 4 and suits_float32(scale):
        # Multiplied out, the terms are this large, and cancel.
        size = np.square(abs(maps) @ np.append(1.0, scale)).sum(axis=1).max()
        if size < HARMLESS / 10:
            return PairwiseProducts(maps, dtype)
    return Whitening(maps.astype(dtype, copy=False))


class QuadraticShortcut(Shortcut):
    """The scores ``constant - |maps @ [1, x - centre]|^2 / 2`` in float32."""

    def __init__(self, constant: Array, maps: Array, centre: Array, scale: Array) -> None:
        self.constant = (constant - constant.max()).astype(np.float32)[:, None]
        self.maps, self.centre, self.scale = maps * np.sqrt(0.5), centre, scale

    @lazy
    def _gain(self) -> float:
        """Bounds the sum of the terms' sizes over the row's squared, standardised length."""
        sizes = abs(self.maps) * np.append(1.0, self.scale)
        # The largest row sum of a symmetric matrix bounds its eigenvalues.
        return float((sizes.sum(axis=2)[:, None] @ sizes).max())

    @lazy
    def _kernel(self) -> Whitening | PairwiseProducts | None:
        size = self.maps.shape[2]
        if not suits_float32(self.scale) or rounding_bound(3 * size) * self._gain * size > 0.5:
            return None  # most rows would be scored twice
        return quadratic_kernel(self.maps, self.scale, np.float32)

    def pays_in_float32(self, X: Array) -> bool:
        n_products = self.maps[..., 0].size
        return n_products >= 32 and X.size * n_products > 2**20 and self._kernel is not None

    def rough_scores(self, X: Array) -> tuple[Array, Array]:
        assert self._kernel is not None
        columns = with_ones(X, self.centre, np.float32)
        scores = self._kernel(columns)
        np.subtract(self.constant, scores, out=scores)
        lengths = np.append(1.0, self.scale**-2).astype(np.float32) @ np.square(columns)
        is_pairwise = isinstance(self._kernel, PairwiseProducts)
        n_terms = len(columns) ** 2 // 2 + len(columns) if is_pairwise else 3 * len(columns)
        size = self._gain * lengths + largest_finite(self.constant)
        return scores, rounding_bound(n_terms) * size


def affine_maps(whiteners: Array, offsets: Array) -> Array:
    """Maps (K, r, 1 + d) that take ``[1, z]`` to ``whiteners[k] @ (z - offsets[k])``."""
    shape = len(offsets), max(whiteners.shape[1], 1), 1 + offsets.shape[1]
    require_memory(16 * np.prod(shape, dtype=float), "Whitening each class", "Use fewer features.")
    maps = np.zeros(shape)
    maps[:, : whiteners.shape[1], :1] = -whiteners @ offsets[:, :, None]
    maps[:, : whiteners.shape[1], 1:] = whiteners
    return maps


def with_ones(X: Array, centre: Array, dtype: type = np.float64) -> Array:
    """The columns ``[1, x - centre]``: shape (1 + d, n)."""
    rows = np.empty((len(X), 1 + X.shape[1]), dtype, working_order(X))
    rows[:, 0] = 1.0
    np.subtract(X.T, centre[:, None], out=rows.T[1:], dtype=np.float64, casting="same_kind")
    return rows.T
