"""K Gaussian densities, as functions from rows (n, d) to class-major arrays (K, n).

Each tries its fast kernel first and looks at the result. Only rows that come out non-finite are
searched for missing values, infinity or overflow.
"""

from abc import ABC, abstractmethod
from math import isfinite
from typing import NamedTuple

import numpy as np

from .._decision.discriminant import ClosedForm
from .._decision.posterior import LOWEST
from .._decision.shortcuts import Shortcut
from .._runtime.arrays import Array, is_moderate, refuse_infinity, take_rows
from .covariance.base import Covariance

# A row that overflows is pulled in to this many deviations, where its squares are finite.
_FAR = 2.0**400
# A chunk with a missing value in this share of its first rows skips the fast kernel.
_MOSTLY_INCOMPLETE, _FIRST_ROWS = 0.5, 32


class Measure(NamedTuple):
    """Rows under each Gaussian, over the features that they have."""

    distances: Array  # (K, n) squared Mahalanobis
    log_norms: Array  # (K, n) log density at the mean
    dimensions: Array  # (n,)

    @property
    def log_likelihood(self) -> Array:
        return self.log_norms - 0.5 * self.distances


class Gaussians(ABC):
    """K Gaussians at ``means`` (K, d), prepared for scoring."""

    chunk_rows: int
    _degree = 2  # of the scores, as polynomials in the row

    def __init__(self, means: Array, covariance: Covariance) -> None:
        self.means, self.covariance = means, covariance
        self.standardizer = units = covariance.standardizer
        constant = units.log_volume + 0.5 * units.rank * np.log(2 * np.pi)
        self.log_norms = np.zeros(len(means)) - 0.5 * covariance.log_det - constant
        # Rows are taken about this point, so that an offset in the data costs no digits.
        self.centre = covariance.central_point(means)
        if units.basis is not None:
            off_span = units.off_span(units.deviations(self.centre, means[0]))
            self.centre -= units.expand(off_span) * units.scale

    def scores(self, X: Array) -> Array:
        """Finite log likelihoods, up to a term that each row has in all its classes."""
        if len(X) > 8 * _FIRST_ROWS and _is_mostly_incomplete(X[:_FIRST_ROWS]):
            refuse_infinity(X)
            return self._careful_scores(X.astype(np.float64, copy=False))
        scores = self._fast_scores(X)
        if not is_moderate(scores) and not np.isfinite(scores).all():
            bad, rows = _bad_rows(X, scores)
            scores[:, bad] = self._careful_scores(rows)
        return scores

    def measure(self, X: Array) -> Measure:
        distances = self._fast_distances(X)
        log_norms = np.repeat(self.log_norms[:, None], len(X), axis=1)
        dimensions = np.full(len(X), self.standardizer.rank)
        if not isfinite(distances.sum()):
            bad, rows = _bad_rows(X, distances)
            distances[:, bad], log_norms[:, bad], dimensions[bad] = self._marginal(rows)
            distances[np.isnan(distances)] = np.inf
            distances[:, dimensions == 0] = log_norms[:, dimensions == 0] = 0.0
        return Measure(np.maximum(distances, 0.0, out=distances), log_norms, dimensions)

    def measure_blocks(self, X: Array) -> Measure:
        """``measure`` with a first axis for blocks of columns that are independent of the rest."""
        distances, log_norms, dimensions = self.measure(X)
        return Measure(distances[None], log_norms[None], dimensions[None, None])

    def log_likelihood(self, X: Array) -> Array:
        return self.measure(X).log_likelihood

    def closed_form(self) -> ClosedForm | None:
        return None

    def shortcut(self, log_priors: Array) -> Shortcut | None:
        return None

    def _careful_scores(self, X: Array) -> Array:
        scores, units = self._marginal_scores(X), self.standardizer
        if not isfinite(scores.sum()) and (far := ~np.isfinite(scores).all(axis=0)).any():
            halves = np.where(units.active, X[far] / 2 - self.centre / 2, 0.0)
            log_size = np.fmax.reduce(np.log2(abs(halves)) - np.log2(units.scale), axis=1)
            steps = np.ceil(log_size - np.log2(_FAR)).clip(0).astype(int)
            near = self._marginal_scores(self.centre + np.ldexp(halves, 1 - steps[:, None]))
            near = np.fmax(near, LOWEST)
            scores[:, far] = np.fmax(np.ldexp(near - near.max(0), self._degree * steps), LOWEST)
        suspects = np.flatnonzero(np.isnan(X[:, units.active.argmax()]))
        scores[:, suspects[np.isnan(units.select(X[suspects])).all(axis=1)]] = 0.0
        return scores

    def _fast_scores(self, X: Array) -> Array:
        scores = self._fast_distances(X)
        scores *= -0.5
        scores += self.log_norms[:, None]
        return scores

    def _marginal_scores(self, X: Array) -> Array:
        return self._marginal(X).log_likelihood

    @abstractmethod
    def _fast_distances(self, X: Array) -> Array:
        """Right for complete, moderate rows, and not finite for any other."""

    @abstractmethod
    def _marginal(self, X: Array) -> Measure:
        """Right for rows with missing values too."""

    @abstractmethod
    def distances_by_column(self, X: Array) -> Array:
        """Each active column's part (K, n, a) of the distances, 0 where it is missing."""


def _is_mostly_incomplete(rows: Array) -> bool:
    if rows.dtype.kind != "f" or isfinite(rows.sum()):
        return False
    return bool(np.isnan(rows).any(axis=1).mean() > _MOSTLY_INCOMPLETE)


def _bad_rows(X: Array, results: Array) -> tuple[Array, Array]:
    bad = np.flatnonzero(~np.isfinite(results).all(axis=0))
    rows = take_rows(X, bad)
    refuse_infinity(rows)
    return bad, rows
