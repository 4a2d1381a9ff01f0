"""The span of a table's rows, as an orthonormal basis and the rows' coordinates in it."""

from dataclasses import dataclass

import numpy as np

from ..._runtime.arrays import Array, spread_out
from ..._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from ..._runtime.lazy import lazy
from ..linalg import RowSpace, invert_triangle, rank_of, square_root

# A basis made from the rows' products is orthonormal to about rounding over their conditioning.
_WELL_CONDITIONED = 1e-5


@dataclass(frozen=True, eq=False)
class Span:
    basis: Array | None  # (r, a); None if the rows span all the columns
    coordinates: Array  # (M, r)
    is_principal: bool = False  # whether the coordinates' scatter is diagonal

    @classmethod
    def of(
        cls, stacked: Array, n_rows: int, unused: Array, tolerance: float, gram: Array | None
    ) -> "Span":
        """The span of ``stacked`` (M + K, a), which it may overwrite, and the coordinates of its
        first ``n_rows``. It is 0 in the columns ``unused`` (a,). ``gram`` holds its rows' products
        if it has fewer rows than columns."""
        if gram is not None:
            basis, coordinates = _by_row_products(stacked, gram, tolerance)
            return cls(basis, coordinates[:n_rows])
        root = square_root(products(stacked.T), tolerance)[0]
        if root.shape[1] == len(root):
            return cls(None, stacked[:n_rows])
        basis = spread_out(np.linalg.qr(root[~unused])[0], ~unused, len(unused)).T
        return cls(basis, stacked[:n_rows] @ basis.T)

    @lazy
    def _scatter(self) -> Array:
        return products(self.coordinates.T)

    @lazy
    def pooled_variances(self) -> Array:
        return np.einsum("mr,mr->r", self.coordinates, self.coordinates)

    def is_flat_somewhere(self, tolerance: float) -> bool:
        """Whether the coordinates leave some direction of the span out."""
        return rank_of(self._scatter, tolerance) < len(self._scatter)

    @lazy
    def principal(self) -> "Span":
        """The same span, along the principal axes of the coordinates."""
        if self.is_principal:
            return Span(self.basis, self.coordinates, True)
        axes = np.linalg.eigh(self._scatter)[1]
        basis = axes.T if self.basis is None else axes.T @ self.basis
        return Span(basis, self.coordinates @ axes, True)


def column_blocks(rows: Array) -> list[slice]:
    return row_slices(rows.shape[1], max(CHUNK_VALUES // max(len(rows), 1), len(rows), 256))


def products(*parts: Array, scale: Array | None = None) -> Array:
    """``rows @ rows.T`` on all threads, for the long rows (M, c) in ``parts``, over ``scale``."""

    def of_block(at: slice) -> Array:
        block = parts[0][:, at] if len(parts) == 1 else np.vstack([part[:, at] for part in parts])
        block = block if scale is None else block / scale[at]
        return block @ block.T

    total = np.zeros((sum(map(len, parts)),) * 2)
    run_chunks(of_block, column_blocks(parts[-1]), total.__iadd__)
    return total


def _combine(to_basis: Array, rows: Array) -> Array:
    """``to_basis @ rows``, written over the first of ``rows`` so as to take no more memory."""

    def write(at: slice) -> None:
        rows[: len(to_basis), at] = to_basis @ rows[:, at]

    map_chunks(write, column_blocks(rows))
    return rows[: len(to_basis)]


def _by_row_products(rows: Array, gram: Array, tolerance: float) -> tuple[Array, Array]:
    """The basis (r, a) and the coordinates (M, r) of ``rows``, which it overwrites."""
    coordinates, to_basis, conditioning = RowSpace.of(gram, tolerance)
    basis = _combine(to_basis, rows)
    if conditioning < _WELL_CONDITIONED:  # a second round makes it orthonormal to rounding
        triangle = np.linalg.cholesky(products(basis))
        basis, coordinates = _combine(invert_triangle(triangle), basis), coordinates @ triangle
    return basis, coordinates
