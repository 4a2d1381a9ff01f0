"""What the Gaussian discriminants share.

Each maps rows (n, d) to class-major scores (K, n). It tries its fast kernel first and looks at
the result; only rows that come out non-finite are searched for holes, infinity or overflow.
"""

from abc import ABC, abstractmethod
from math import isfinite
from typing import NamedTuple

import numpy as np

from .._decision.posterior import LOWEST
from .._runtime.arrays import Array, refuse_infinity, take_rows
from .standardizer import Standardizer

# A row that overflows is pulled in to this many deviations, where its squares are finite.
_FAR = 2.0**400


class Measure(NamedTuple):
    """Rows under each Gaussian, over the features that they have."""

    distances: Array  # (K, n) squared Mahalanobis
    log_norms: Array  # (K, n) log density at the mean
    dimensions: Array  # (n,)

    @property
    def log_likelihood(self) -> Array:
        return self.log_norms - 0.5 * self.distances


class Gaussians(ABC):
    """K Gaussian densities."""

    chunk_rows: int
    _degree = 2  # of the scores, as polynomials in the row

    def __init__(self, means: Array, log_norms: Array, frame: Standardizer, centre: Array) -> None:
        self.means, self.frame, self.centre = means, frame, centre
        self.log_norms = log_norms - frame.log_volume - 0.5 * frame.rank * np.log(2 * np.pi)

    def scores(self, X: Array) -> Array:
        """Finite log likelihoods, up to a term that each row has in all its classes."""
        scores = self._fast_scores(X)
        if not isfinite(scores.sum()):
            bad, rows = _bad_rows(X, scores)
            scores[:, bad] = self._careful_scores(rows)
        return scores

    def measure(self, X: Array) -> Measure:
        distances = self._fast_distances(X)
        log_norms = np.repeat(self.log_norms[:, None], len(X), axis=1)
        dimensions = np.full(len(X), self.frame.rank)
        if not isfinite(distances.sum()):
            bad, rows = _bad_rows(X, distances)
            distances[:, bad], log_norms[:, bad], dimensions[bad] = self._marginal(rows)
            distances[np.isnan(distances)] = np.inf
            distances[:, dimensions == 0] = log_norms[:, dimensions == 0] = 0.0
        return Measure(np.maximum(distances, 0.0, out=distances), log_norms, dimensions)

    def log_likelihood(self, X: Array) -> Array:
        return self.measure(X).log_likelihood

    def _careful_scores(self, X: Array) -> Array:
        scores = self._marginal_scores(X)
        far = ~np.isfinite(scores).all(axis=0)
        if far.any():
            halves = np.where(self.frame.active, X[far] / 2 - self.centre / 2, 0.0)
            log_size = np.fmax.reduce(np.log2(abs(halves)) - np.log2(self.frame.scale), axis=1)
            steps = np.ceil(log_size - np.log2(_FAR)).clip(0).astype(int)
            near = self._marginal_scores(self.centre + np.ldexp(halves, 1 - steps[:, None]))
            near = np.fmax(near, LOWEST)
            scores[:, far] = np.fmax(np.ldexp(near - near.max(0), self._degree * steps), LOWEST)
        scores[:, np.isnan(X[:, self.frame.active]).all(axis=1)] = 0.0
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
        """Right for rows with holes too."""


def _bad_rows(X: Array, results: Array) -> tuple[Array, Array]:
    bad = np.flatnonzero(~np.isfinite(results).all(axis=0))
    rows = take_rows(X, bad)
    refuse_infinity(rows)
    return bad, rows


def sharpest_centre(means: Array, precisions: Array) -> Array:
    """In each column, the median of the means, with the narrowest classes weighing most."""
    order, columns = means.argsort(axis=0), np.arange(means.shape[1])
    weights = np.sqrt(precisions[order, columns]).cumsum(axis=0)
    return means[order[(weights >= weights[-1] / 2).argmax(axis=0), columns], columns]
