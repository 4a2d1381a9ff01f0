"""What the pool asks of a member, and the linear algebra that the members share."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import lapack

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .._runtime.chunks import row_slices
from .features import Features

# Rows whose left-out scores choose the pool's weights.
JUDGED_ROWS = 2560
MOST_COMPONENTS = 96


class Labelled(NamedTuple):
    """Encoded rows. Their weights count as observations."""

    features: Features
    codes: Array  # (n,)
    weights: Array  # (n,)
    shares: Array  # (K,) of the classes in the weight of all rows

    @property
    def indicators(self) -> Array:
        """Shape (K, n): 1 for each row's class."""
        return (self.codes == np.arange(len(self.shares))[:, None]).astype(np.float32)

    def unexplained(self, proba: Array) -> float:
        """The share of the labels' variance that posteriors (K, m) of the first rows leave."""
        head = self.head(proba.shape[1])
        squares = np.square(proba - head.indicators).sum(axis=0)
        return float(np.average(squares, weights=head.weights) / (1 - self.shares @ self.shares))

    def head(self, n_rows: int) -> "Labelled":
        """The first rows, weighted so that each class keeps its share."""
        if n_rows >= len(self.codes):
            return self
        codes, weights = self.codes[:n_rows], self.weights[:n_rows]
        weights = weights * n_rows * self.shares[codes] / np.bincount(codes, weights)[codes]
        return Labelled(self.features.rows(slice(n_rows)), codes, weights, self.shares)


class Member(Protocol):
    def scores(self, features: Features) -> Array:
        """Log likelihoods (K, n), up to a factor and a term that each row has in all classes."""


class Trained(Protocol):
    """A member that was fitted on the sample, and can take in the whole table."""

    @property
    def member(self) -> Member: ...

    @property
    def left_out(self) -> Array:
        """The scores (K, n) of the sample's first ``JUDGED_ROWS``, each without its own label."""

    def summarise(self, rows: Labelled, thinning: float) -> list[Array]:
        """Statistics that add up over chunks. Costly ones may use one row in ``thinning``."""

    def updated(self, totals: list[Array]) -> Member: ...


@record("projection")
@dataclass(frozen=True, eq=False)
class Projection:
    """A linear map of features (D, n): a factor (D, 1) for each, or a matrix (c, D)."""

    matrix: Array
    is_diagonal: bool

    def __call__(self, values: Array) -> Array:
        matrix = self.matrix.astype(values.dtype, copy=False)
        return matrix * values if self.is_diagonal else matrix @ values

    @classmethod
    def scaling(cls, factors: Array) -> Self:
        return cls(factors[:, None], True)

    @classmethod
    def compressing(cls, values: Array, factors: Array, rng: np.random.Generator) -> Self:
        """Scale by ``factors`` (D,), and keep only the principal components of too many."""
        if len(values) <= MOST_COMPONENTS:
            return cls.scaling(factors)
        some = values[:, :2048] * factors[:, None].astype(np.float32)
        # Randomised subspace iteration (Halko, Martinsson and Tropp, 2011).
        size = min(MOST_COMPONENTS, max(some.shape[1] // 3, 1))
        axes = rng.standard_normal((len(some), size), dtype=np.float32)
        for _ in range(2):
            axes = some @ np.linalg.qr(some.T @ axes)[0]
        return cls(np.linalg.qr(axes)[0].T * factors, False)


def inverse_cholesky(matrix: Array) -> Array:
    """The lower triangular W for which ``W @ matrix @ W.T`` is the identity.

    If rounding has left the matrix indefinite, its diagonal is raised until it is not.
    """
    factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), (matrix,))
    factor, failed = factorise(matrix, lower=True)
    for lift in np.finfo(matrix.dtype).eps * 10.0 ** np.arange(1, 17):
        if not failed:
            return invert(factor, lower=True, overwrite_c=True)[0]
        lifted = matrix + np.diag(lift * matrix.diagonal().mean() * np.ones_like(matrix[0]))
        factor, failed = factorise(lifted, lower=True)
    raise np.linalg.LinAlgError("A covariance of the features is not finite.")


def triangular_product(lower: Array, values: Array) -> Array:
    """``lower @ values`` in bands of rows, which skips most of the zeros.

    BLAS's own triangular product would hold the interpreter's lock.
    """
    out = np.empty((len(lower), values.shape[1]), dtype=values.dtype)
    for band in row_slices(len(lower), max(len(lower) // 4 + 1, 48)):
        np.matmul(lower[band, : band.stop], values[: band.stop], out=out[band])
    return out


def squared_distances(points: Array, lengths: Array, values: Array) -> Array:
    """Shape (m, n) in float32, from ``points`` (m, D) of squared ``lengths`` to values (D, n).

    The product has the precision of ``values``. In float64 its rounding, which depends on the other
    rows of a chunk, is lost in the conversion.
    """
    out = points @ (-2 * values)
    out += lengths.astype(values.dtype)[:, None]
    out += np.square(values).sum(axis=0)
    out = out.astype(np.float32, copy=False)
    return np.maximum(out, np.float32(1e-8), out=out)


def class_covariances(values: Array, rows: Labelled) -> tuple[Array, Array]:
    """The covariances (D, D) within and between classes, of centred ``values`` (D, n)."""
    members = rows.indicators * rows.weights
    means = values @ members.T / members.sum(axis=1)
    residuals = (values - means[:, rows.codes]) * np.sqrt(rows.weights)
    means -= means @ rows.shares[:, None]
    return residuals @ residuals.T / len(rows.codes), means * rows.shares @ means.T
