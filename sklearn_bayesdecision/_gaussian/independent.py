"""Gaussians with independent features, scored by two matrix products."""

import numpy as np

from .._decision.affine import HARMLESS, rows_for_products
from .._decision.expansion import DiagonalShortcut
from .._runtime.arrays import Array, centred, refuse_infinity, thin_product
from .._runtime.lazy import lazy
from .covariance.base import Covariance
from .densities import Gaussians, Measure


class IndependentGaussians(Gaussians):
    def __init__(self, means: Array, covariance: Covariance) -> None:
        super().__init__(means, covariance)
        units = self.standardizer
        precisions = units.expand(covariance.precision_diagonals) / units.scale**2
        self._precisions = np.broadcast_to(precisions, means.shape)
        self.chunk_rows = rows_for_products(len(means), 2 * means.shape[1])

        far = (means * precisions * means).sum(axis=1).max() > HARMLESS
        self._origin = self.centre if far else None
        self._offsets = means - self.centre if far else means
        # Squares are expanded into two products, save in columns where that would cancel.
        mean_terms = self._offsets * precisions * self._offsets
        self._unexpanded = np.flatnonzero(mean_terms.max(axis=0) > HARMLESS / 10)
        self._quadratic = np.asfortranarray(-0.5 * self._precisions)
        self._quadratic[:, self._unexpanded] = 0.0
        self._linear = np.asfortranarray(-2 * self._quadratic * self._offsets)
        self._mean_terms = self._quadratic * self._offsets * self._offsets
        self._constant = (self.log_norms - self.log_norms[0] + self._mean_terms.sum(axis=1))[
            :, None
        ]
        # What all classes share is left out of the scores, where far rows would lose the rest.
        self._contrast = self._quadratic - self._quadratic.max(axis=0)
        self._degree = 2 if self._contrast.any() or len(self._unexpanded) else 1

    @lazy
    def _column_log_norms(self) -> Array:
        """Shape (K, d)."""
        active = self.standardizer.active
        return 0.5 * np.log(np.where(active, self._precisions / (2 * np.pi), 1.0))

    def shortcut(self, log_priors: Array) -> DiagonalShortcut | None:
        if len(self._unexpanded):
            return None
        constant = self._constant[:, 0] + log_priors
        return DiagonalShortcut(constant, [self._linear, self._contrast], self._origin)

    def _expand(self, Z: Array, quadratic: Array, missing: Array | None = None) -> Array:
        scores = thin_product(self._linear, Z)
        scores += thin_product(quadratic, np.square(Z))
        for j in self._unexpanded:
            terms = np.square(Z[:, j] - self._offsets[:, j, None]) * self._precisions[:, j, None]
            scores -= 0.5 * (terms if missing is None else np.where(missing[:, j], 0.0, terms))
        return scores

    def _fast_scores(self, X: Array) -> Array:
        scores = self._expand(centred(X, self._origin), self._contrast)
        scores += self._constant
        return scores

    def _fast_distances(self, X: Array) -> Array:
        exponent = self._expand(centred(X, self._origin), self._quadratic)
        return -2 * (exponent + self._mean_terms.sum(axis=1)[:, None])

    def _observed(self, X: Array, quadratic: Array) -> tuple[Array, Array]:
        """The expanded squares (K, n) of the observed values, and where those are (n, d)."""
        missing = np.isnan(X)
        if not self.standardizer.active.all():
            missing |= ~self.standardizer.active
        Z = np.where(missing, 0.0, centred(X, self._origin))
        return self._expand(Z, quadratic, missing), np.logical_not(missing).astype(np.float64)

    def _marginal(self, X: Array) -> Measure:
        exponent, seen = self._observed(X, self._quadratic)
        exponent += self._mean_terms @ seen.T
        return Measure(-2 * exponent, self._column_log_norms @ seen.T, seen.sum(axis=1))

    def _marginal_scores(self, X: Array) -> Array:
        scores, seen = self._observed(X, self._contrast)
        scores += (self._mean_terms + self._column_log_norms) @ seen.T
        return scores

    def distances_by_column(self, X: Array) -> Array:
        deviations = self.standardizer.deviations(X, self.means[:, None])
        np.square(deviations, out=deviations)
        deviations *= self.covariance.precision_diagonals[:, None]
        return np.fmax(deviations, 0.0, out=deviations)  # which turns NaN into 0

    def measure_blocks(self, X: Array) -> Measure:
        refuse_infinity(X)
        units = self.standardizer
        seen = ~np.isnan(units.select(X)).T[:, None]
        log_norms = units.select(self._column_log_norms).T[:, :, None]
        if not seen.all():
            log_norms = log_norms * seen
        return Measure(np.moveaxis(self.distances_by_column(X), 2, 0), log_norms, seen)
