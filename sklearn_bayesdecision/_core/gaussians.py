"""Gaussian discriminants: quadratic, linear and diagonal.

Each maps rows (n, d) to class-major scores (K, n). It tries its fast kernel first and looks at
the result; only rows that come out non-finite are searched for holes, infinity or overflow.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from .arrays import Array, centred, refuse_infinity, take_rows, thin_product, working_order
from .chunks import CHUNK_VALUES
from .frame import Frame
from .holes import conditionals
from .memory import require_memory
from .whitening import Whitening

# Terms up to this size may cancel in a score: what is left is good to about 1e-10.
HARMLESS = 1e6
# A row that overflows is pulled in to this many deviations, where its squares are finite.
_FAR = 2.0**400
LOWEST = -float(np.finfo(np.float64).max) / 4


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

    def __init__(self, means: Array, log_norms: Array, frame: Frame, centre: Array) -> None:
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


def _sharpest_centre(means: Array, precisions: Array) -> Array:
    """In each column, the median of the means, with the narrowest classes weighing most."""
    order, columns = means.argsort(axis=0), np.arange(means.shape[1])
    weights = np.sqrt(precisions[order, columns]).cumsum(axis=0)
    return means[order[(weights >= weights[-1] / 2).argmax(axis=0), columns], columns]


def dense_gaussians(means: Array, inverse_factors: Array, frame: Frame) -> "DenseGaussians":
    """Gaussians from the inverse Cholesky factors, in ``frame``, of K covariances or one."""
    whiteners = frame.acting_on_rows(inverse_factors)
    log_norms = np.log(np.einsum("kii->ki", inverse_factors)).sum(axis=1)
    log_norms = np.broadcast_to(log_norms, len(means))
    if (log_norms == log_norms[0]).all() and (whiteners[1:] == whiteners[0]).all():
        linear = LinearGaussians(means, whiteners[:1], log_norms, frame)
        if len(means) == 2 or abs(linear.bias).max() < 10 * HARMLESS:
            return linear
    return QuadraticGaussians(means, whiteners, log_norms, frame)


class DenseGaussians(Gaussians):
    """Correlated Gaussians. ``whiteners[k] @ (x - means[k])`` is standard normal."""

    def __init__(self, means: Array, whiteners: Array, log_norms: Array, frame: Frame) -> None:
        self.whiteners = whiteners
        unit_free = whiteners * frame.scale
        sharpness = np.einsum("kij,kij->kj", unit_free, unit_free)
        centre = _sharpest_centre(means, np.broadcast_to(sharpness, means.shape))
        super().__init__(means, log_norms, frame, centre)

    @cached_property
    def precisions(self) -> Array:
        """Of the standardised columns: shape (K, d, d), or (1, d, d) if shared."""
        unit_free = self.whiteners * self.frame.scale
        return unit_free.swapaxes(1, 2) @ unit_free

    def _measure_about(self, means: Array, X: Array) -> Measure:
        """The marginal measure of Gaussians at ``means``, with log norms as changes alone."""
        distances, log_norms = np.empty((2, len(means), len(X)))
        dimensions = np.empty(len(X))
        precisions = np.broadcast_to(self.precisions, (len(means), *self.precisions.shape[1:]))
        for part in conditionals(X, means, precisions, self.frame):
            white = (part.filled * self.frame.scale) @ self.whiteners.swapaxes(1, 2)
            distances[:, part.rows] = np.einsum("knr,knr->kn", white, white)
            log_norms[:, part.rows] = part.log_volume
            dimensions[part.rows] = self.frame.rank - part.n_free
        return Measure(distances, log_norms, dimensions)


class QuadraticGaussians(DenseGaussians):
    def __init__(self, means: Array, whiteners: Array, log_norms: Array, frame: Frame) -> None:
        super().__init__(means, whiteners, log_norms, frame)
        self.chunk_rows = max(2 * CHUNK_VALUES // self._whitening.scratch, 256)

    @cached_property
    def _whitening(self) -> Whitening:
        return Whitening(affine_maps(self.whiteners, self.means - self.centre))

    def _fast_distances(self, X: Array) -> Array:
        return self._whitening(with_ones(X, self.centre))

    def _marginal(self, X: Array) -> Measure:
        measure = self._measure_about(self.means, X)
        return measure._replace(log_norms=measure.log_norms + self.log_norms[:, None])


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


class Affine:
    """The scores ``coef @ (x - centre) + bias``."""

    def __init__(self, coef: Array, bias: Array, centre: Array) -> None:
        self.coef, self.bias, self.centre = np.asfortranarray(coef), bias, centre
        self.intercept = bias - coef @ centre
        self.chunk_rows = max(4 * CHUNK_VALUES // (coef.shape[1] + 4 * len(coef)), 64)
        # Centring is a pass over the rows, spent only where their offset would cost digits.
        far = (abs(coef) @ abs(centre)).max() > HARMLESS / 100
        self._origin = centre if far else None
        self._constant = (bias if far else self.intercept)[:, None]

    def __call__(self, X: Array) -> Array:
        scores = thin_product(self.coef, centred(X, self._origin))
        scores += self._constant
        return scores


class LinearGaussians(DenseGaussians):
    """Gaussians with one covariance, whose scores differ by linear terms only."""

    _degree = 1

    def __init__(self, means: Array, whiteners: Array, log_norms: Array, frame: Frame) -> None:
        super().__init__(means, whiteners, log_norms, frame)
        white_means = (means - self.centre) @ whiteners[0].T
        self.bias = -0.5 * np.einsum("kr,kr->k", white_means, white_means)
        self.affine = Affine(white_means @ whiteners[0], self.bias, self.centre)
        self.chunk_rows = self.affine.chunk_rows

    def _fast_scores(self, X: Array) -> Array:
        return self.affine(X)

    def _fast_distances(self, X: Array) -> Array:
        white = centred(X, self.centre) @ self.whiteners[0].T
        return np.einsum("nr,nr->n", white, white) - 2 * self.affine(X)

    def _marginal_scores(self, X: Array) -> Array:
        scores = np.empty((len(self.means), len(X)))
        coef = self.affine.coef * self.frame.scale
        for part in conditionals(X, self.centre[None], self.precisions, self.frame):
            hidden = coef[:, part.columns].swapaxes(0, 1)
            unseen = np.einsum("pkm,pkm->kp", hidden @ part.covariance[0], hidden)
            scores[:, part.rows] = coef @ part.filled[0].T + (self.bias[:, None] + 0.5 * unseen)
        return scores

    def _marginal(self, X: Array) -> Measure:
        distances, log_norms, dimensions = self._measure_about(self.centre[None], X)
        distances = distances - 2 * self._marginal_scores(X)
        return Measure(distances, log_norms + self.log_norms[:, None], dimensions)


class DiagonalGaussians(Gaussians):
    def __init__(self, means: Array, variances: Array, frame: Frame) -> None:
        self._variances = variances = np.where(frame.active, variances, 1.0)
        self.precisions = frame.active / variances
        self._log_densities = -0.5 * np.log(2 * np.pi * variances) * frame.active
        log_norms = -0.5 * np.log(variances / frame.scale**2).sum(axis=1)
        super().__init__(means, log_norms, frame, _sharpest_centre(means, self.precisions))
        self.chunk_rows = max(2 * CHUNK_VALUES // (means.shape[1] + 2 * len(means)), 64)

        far = (np.square(means * np.sqrt(self.precisions)).sum(axis=1)).max() > HARMLESS / 100
        self._origin = self.centre if far else None
        self._offsets = means - self.centre if far else means
        # Squares are expanded into two products, save in columns where that would cancel.
        heights = self._offsets * self.precisions * self._offsets
        self._sharp = np.flatnonzero(heights.max(axis=0) > HARMLESS / 10)
        self._quadratic = np.asfortranarray(-0.5 * self.precisions)
        self._quadratic[:, self._sharp] = 0.0
        self._linear = np.asfortranarray(-2 * self._quadratic * self._offsets)
        self._heights = self._quadratic * self._offsets * self._offsets
        self._constant = (self.log_norms + self._heights.sum(axis=1))[:, None]
        # What all classes share is left out of the scores, where far rows would lose the rest.
        self._contrast = self._quadratic - self._quadratic.max(axis=0)
        self._degree = 2 if self._contrast.any() or len(self._sharp) else 1

    def shifted(self, origin: Array) -> "DiagonalGaussians":
        """The same densities, for rows from which ``origin`` has been subtracted."""
        return DiagonalGaussians(self.means - origin, self._variances, self.frame)

    def _expand(self, Z: Array, quadratic: Array, holes: Array | None = None) -> Array:
        scores = thin_product(self._linear, Z)
        scores += thin_product(quadratic, np.square(Z))
        for j in self._sharp:
            terms = np.square(Z[:, j] - self._offsets[:, j, None]) * self.precisions[:, j, None]
            scores -= 0.5 * (terms if holes is None else np.where(holes[:, j], 0.0, terms))
        return scores

    def _fast_scores(self, X: Array) -> Array:
        scores = self._expand(centred(X, self._origin), self._contrast)
        scores += self._constant
        return scores

    def _fast_distances(self, X: Array) -> Array:
        exponent = self._expand(centred(X, self._origin), self._quadratic)
        return -2 * (exponent + self._heights.sum(axis=1)[:, None])

    def _marginal(self, X: Array, quadratic: Array | None = None) -> Measure:
        holes = np.isnan(X) | ~self.frame.active
        Z = np.where(holes, 0.0, centred(X, self._origin))
        seen = (~holes).T.astype(np.float64)
        exponent = self._expand(Z, self._quadratic if quadratic is None else quadratic, holes)
        exponent += self._heights @ seen
        return Measure(-2 * exponent, self._log_densities @ seen, seen.sum(axis=0))

    def _marginal_scores(self, X: Array) -> Array:
        return self._marginal(X, self._contrast).log_likelihood
