"""The unit-free coordinates in which covariances are judged, shrunk and factored."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from .._runtime.arrays import EPS, Array, spread_out

# The share of its total variance that a direction keeps if it varies between classes only.
VARIANCE_FLOOR = 1e-6


@dataclass(frozen=True)
class Standardizer:
    """Columns that vary, divided by their pooled deviation, then projected on the rows' span."""

    active: Array  # (d,) whether a column varies at all
    scale: Array  # (d,) 1 where it does not
    basis: Array | None = None  # (active columns, rank), orthonormal; None if they span it all
    spanning: Array | None = None  # as many active columns as determine the others

    @property
    def rank(self) -> int:
        return int(self.active.sum()) if self.basis is None else self.basis.shape[1]

    @property
    def log_volume(self) -> float:
        """Log of the volume of a unit cube, measured on the columns that determine the rest."""
        log_scale = np.log(self.scale[self.active])
        if self.basis is None:
            return float(log_scale.sum())
        return log_scale[self.spanning].sum() + np.linalg.slogdet(self.basis[self.spanning])[1]

    def spanned_by(self, scatter: Array, tolerance: float) -> Self:
        """This frame without the directions in which a standardised scatter is nil."""
        root, spanning = square_root(scatter, tolerance)
        if root.shape[1] == len(scatter):
            return self
        return replace(self, basis=np.linalg.qr(root)[0], spanning=spanning)

    def unprojected(self) -> "Standardizer":
        return Standardizer(self.active, self.scale)

    def standardise(self, covariances: Array) -> Array:
        """From matrices (..., d, d) in the data's units to the active columns' own."""
        scale = self.scale[self.active]
        if len(scale) < len(self.scale):
            covariances = covariances[..., self.active, :][..., self.active]
        return covariances / np.outer(scale, scale)

    def project(self, standardised: Array) -> Array:
        return standardised if self.basis is None else self.basis.T @ standardised @ self.basis

    def acting_on_rows(self, matrices: Array) -> Array:
        """From matrices (..., r, rank) on coordinates to the same maps (..., r, d) on rows."""
        if self.basis is not None:
            matrices = matrices @ self.basis.T
        if not self.active.all():
            matrices = spread_out(matrices.T, self.active, len(self.active)).T
        return matrices / self.scale

    def null_projector(self) -> Array | None:
        """Projects standardised rows on the directions that were dropped: shape (d, d)."""
        if self.basis is None:
            return None
        basis = spread_out(self.basis, self.active, len(self.active))
        return np.diag(self.active.astype(np.float64)) - basis @ basis.T


def rounding_tolerance(n_features: int) -> float:
    """An eigenvalue of a correlation matrix below this is rounding error."""
    return 10 * (n_features + 10) * EPS


def square_root(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """``root`` (d, rank) with ``root @ root.T == matrix``, and the columns that give the rank."""
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=True)
    root = spread_out(np.tril(factor[:, :rank]), pivots - 1, len(matrix))
    return root, pivots[:rank] - 1


def inverse_factors(matrices: Array, tolerance: float) -> tuple[Array, Array]:
    """Inverse Cholesky factors of a stack of covariances, and which of them are singular."""
    inverses = np.zeros_like(matrices)
    singular = np.zeros(len(matrices), dtype=bool)
    for k, matrix in enumerate(matrices if matrices.size else ()):
        # The transposes hand LAPACK its own memory order.
        factor, singular[k] = lapack.dpotrf(matrix.T, lower=False, clean=True)
        if not singular[k]:
            inverses[k] = lapack.dtrtri(factor, lower=False, overwrite_c=True)[0].T
    # The trace of the inverse correlation matrix bounds its smallest eigenvalue.
    trace = (np.einsum("kij,kij->kj", inverses, inverses) * np.einsum("kjj->kj", matrices)).sum(1)
    return inverses, singular | ~(trace * tolerance < 1)
