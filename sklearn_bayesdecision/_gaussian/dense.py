"""Correlated Gaussians: the quadratic discriminant, and the linear one for a shared covariance."""

import numpy as np

from .._decision.affine import HARMLESS, Affine
from .._decision.discriminant import ClosedForm, QuadraticForms
from .._runtime.arrays import Array, centred
from .._runtime.chunks import CHUNK_VALUES
from .._runtime.lazy import lazy
from .conditionals import conditionals
from .densities import Gaussians, Measure, sharpest_centre
from .standardizer import Standardizer
from .whitening import Whitening, affine_maps, with_ones


def dense_gaussians(means: Array, inverse_factors: Array, frame: Standardizer) -> "DenseGaussians":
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

    def __init__(
        self, means: Array, whiteners: Array, log_norms: Array, frame: Standardizer
    ) -> None:
        self.whiteners = whiteners
        unit_free = whiteners * frame.scale
        sharpness = np.einsum("kij,kij->kj", unit_free, unit_free)
        centre = sharpest_centre(means, np.broadcast_to(sharpness, means.shape))
        if (null := frame.null_projector()) is not None:  # holes are solved for about the centre
            centre -= null @ ((centre - means[0]) / frame.scale) * frame.scale
        super().__init__(means, log_norms, frame, centre)

    @lazy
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
    def __init__(
        self, means: Array, whiteners: Array, log_norms: Array, frame: Standardizer
    ) -> None:
        super().__init__(means, whiteners, log_norms, frame)
        self._whitening = Whitening(affine_maps(whiteners, means - self.centre))
        self.chunk_rows = max(2 * CHUNK_VALUES // self._whitening.scratch, 256)

    def closed_form(self) -> ClosedForm:
        terms = QuadraticForms(self.means, self.whiteners, self.log_norms, self.centre)
        return ClosedForm(terms, lambda scores: scores)

    def _fast_distances(self, X: Array) -> Array:
        return self._whitening(with_ones(X, self.centre))

    def _marginal(self, X: Array) -> Measure:
        measure = self._measure_about(self.means, X)
        return measure._replace(log_norms=measure.log_norms + self.log_norms[:, None])


class LinearGaussians(DenseGaussians):
    """Gaussians with one covariance, whose scores differ by linear terms only."""

    _degree = 1

    def __init__(
        self, means: Array, whiteners: Array, log_norms: Array, frame: Standardizer
    ) -> None:
        super().__init__(means, whiteners, log_norms, frame)
        white_means = (means - self.centre) @ whiteners[0].T
        self.bias = -0.5 * np.einsum("kr,kr->k", white_means, white_means)
        self.affine = Affine(white_means @ whiteners[0], self.bias, self.centre)
        self.chunk_rows = self.affine.chunk_rows

    def closed_form(self) -> ClosedForm:
        return ClosedForm(self.affine, lambda scores: scores)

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
