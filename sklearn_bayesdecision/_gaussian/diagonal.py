"""The discriminant of Gaussians with independent features."""

import numpy as np

from .._decision.affine import HARMLESS
from .._runtime.arrays import Array, centred, thin_product
from .._runtime.chunks import CHUNK_VALUES
from .densities import Gaussians, Measure, sharpest_centre
from .standardizer import Standardizer


class DiagonalGaussians(Gaussians):
    def __init__(self, means: Array, variances: Array, frame: Standardizer) -> None:
        self._variances = variances = np.where(frame.active, variances, 1.0)
        self.precisions = frame.active / variances
        self._log_densities = -0.5 * np.log(2 * np.pi * variances) * frame.active
        log_norms = -0.5 * np.log(variances / frame.scale**2).sum(axis=1)
        super().__init__(means, log_norms, frame, sharpest_centre(means, self.precisions))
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
