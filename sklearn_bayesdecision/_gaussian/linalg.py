"""Factorisations that tell the rank of a matrix instead of failing on a singular one."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._runtime.arrays import EPS, Array, spread_out


def rounding_tolerance(n_features: int) -> float:
    """An eigenvalue of a correlation matrix below this is rounding error."""
    return 10 * (n_features + 10) * EPS


def diagonals(matrices: Array) -> Array:
    """A writable view (..., d) of the diagonals of matrices (..., d, d)."""
    if matrices.flags.c_contiguous and matrices.size:  # several times faster
        return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]
    return np.einsum("...ii->...i", matrices)


def square_root(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """``root`` (d, rank) with ``root @ root.T == matrix``, and the rows that give the rank.

    It is a pivoted Cholesky factor: those rows of ``root``, in their order, are a lower triangle.
    """
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True)
    root = spread_out(np.tril(factor[:, :rank]), pivots - 1, len(matrix))
    return root, pivots[:rank] - 1


def rank_of(matrix: Array, tolerance: float) -> int:
    """Of a positive semidefinite matrix."""
    return int(lapack.dpstrf(matrix.T, tol=tolerance, lower=True)[2])


def invert_triangle(lower: Array) -> Array:
    # The transposes hand LAPACK its own memory order.
    return lapack.dtrtri(lower.T, lower=False)[0].T if lower.size else lower


def inverse_factors(matrices: Array, tolerance: float) -> tuple[Array, Array]:
    """Inverse Cholesky factors of covariances (G, d, d), and which of them (G,) are singular."""
    inverses = np.zeros_like(matrices)
    singular = np.zeros(len(matrices), dtype=bool)
    for k, matrix in enumerate(matrices if matrices.size else ()):
        factor, singular[k] = lapack.dpotrf(matrix.T, lower=False, clean=True)
        if not singular[k]:
            inverses[k] = invert_triangle(factor.T)
    # The trace of the inverse correlation matrix bounds its smallest eigenvalue.
    trace = (np.einsum("kij,kij->kj", inverses, inverses) * diagonals(matrices)).sum(axis=1)
    return inverses, singular | ~(trace * tolerance < 1)


def solve_if_regular(matrix: Array, targets: Array, tolerance: float) -> Array | None:
    """``inv(matrix) @ targets``, or None if ``inverse_factors`` would call the matrix singular.

    It reads the matrix's lower triangle alone, and overwrites it.
    """
    scale = np.sqrt(matrix.diagonal())[:, None]
    matrix /= scale
    matrix /= scale.T
    factor, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
    if failed:
        return None
    # Told that the matrix has norm 1, LAPACK estimates the reciprocal of its inverse's norm. That
    # bounds the trace of the inverse, so only a doubtful matrix needs inverting.
    is_doubtful = not lapack.dpocon(factor, 1.0)[0] > tolerance * len(matrix)
    if is_doubtful and not np.square(invert_triangle(factor.T)).sum() * tolerance < 1:
        return None
    return lapack.dpotrs(factor, targets / scale)[0] / scale


class RowSpace(NamedTuple):
    """The span of M rows in many more columns, found from their M x M products."""

    coordinates: Array  # (M, rank) of the rows, in an orthonormal basis
    to_basis: Array  # (rank, M): that basis is ``to_basis @ rows``
    conditioning: float  # about the least eigenvalue of the products over the greatest

    @classmethod
    def of(cls, products: Array, tolerance: float) -> "RowSpace":
        coordinates, independent = square_root(products, tolerance)
        triangle = coordinates[independent]
        to_basis = spread_out(invert_triangle(triangle).T, independent, len(products)).T
        spread = (triangle[-1, -1] / triangle[0, 0]) ** 2 if triangle.size else 1.0
        return cls(coordinates, to_basis, spread)
