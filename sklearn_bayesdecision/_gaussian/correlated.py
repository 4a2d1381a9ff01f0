"""Gaussians with correlated features: quadratic scores, or linear ones for a shared covariance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._decision.affine import HARMLESS, Affine
from .._decision.discriminant import ClosedForm, QuadraticForms
from .._decision.posterior import as_scores
from .._decision.shortcuts import Shortcut
from .._runtime.arrays import Array
from .._runtime.lazy import lazy
from .covariance.base import Covariance, DistanceKernel
from .covariance.conditional import (
    Conditional,
    MissingGroup,
    at_cells,
    flattened,
    missing_groups,
)
from .densities import Gaussians, Measure
from .whitening import QuadraticShortcut, affine_maps

_SMALL_OFFSET = 8  # deviations


class Conditioned(NamedTuple):
    """A group of n rows that each lack m values, about each of K points."""

    group: MissingGroup
    cells: Array  # (m, n)
    conditional: Conditional
    deviations: Array  # (K, n, a) standardised; a missing one is 0 unless the others determine it
    gradients: Array  # (K, n, a) the precision times those
    slopes: Array  # (K, m, n) the gradients at the missing cells

    def filled(self) -> Array:
        """The deviations, with each missing one at its conditional mean."""
        filled = self.deviations.copy()
        flattened(filled)[:, self.cells] -= self.conditional.solve(self.slopes)
        return filled


def conditioned(
    covariance: Covariance, points: Array, X: Array, width: int = 0
) -> Iterator[Conditioned]:
    """Every row of ``X`` about ``points`` (K, d). The caller needs ``width`` floats for each
    missing value."""
    units = covariance.standardizer
    n_active = units.n_active

    def row_size(size: int) -> int:
        blocks = len(covariance) * covariance.marginal_size(size)
        return 2 * len(points) * (n_active + 1) + blocks + width * size

    for group in missing_groups(np.isnan(units.select(X)), row_size):
        deviations = units.deviations(X[group.rows], points[:, None])
        cells, conditional = group.cells(n_active), covariance.marginal(group.columns)
        flattened(deviations)[:, cells] = 0.0
        conditional.pin(deviations, cells)
        gradients = covariance.solve(deviations)
        slopes = at_cells(gradients, cells)
        yield Conditioned(group, cells, conditional, deviations, gradients, slopes)


class CorrelatedGaussians(Gaussians):
    def _measure_about(self, points: Array, X: Array) -> Measure:
        """The marginal measure of Gaussians at ``points``, with log norms as changes alone."""
        distances, log_norms = np.empty((2, len(points), len(X)))
        dimensions = np.empty(len(X))
        for part in conditioned(self.covariance, points, X):
            own = np.einsum("kna,kna->kn", part.deviations, part.gradients)
            if own.max() < HARMLESS / 100:
                own -= np.einsum("kmn,kmn->kn", part.slopes, part.conditional.solve(part.slopes))
            else:  # that difference would cancel
                own = self.covariance.squared_lengths(part.filled())
            rows = part.group.rows
            distances[:, rows], log_norms[:, rows] = own, part.conditional.log_volume
            dimensions[rows] = self.standardizer.rank - part.conditional.n_free
        return Measure(distances, log_norms, dimensions)

    def _marginal_gradients(self, points: Array, X: Array) -> tuple[Array, Array]:
        """Deviations (K, n, a) from ``points``, and the observed features' precision times them."""
        deviations = np.empty((len(points), len(X), self.standardizer.n_active))
        for part in conditioned(self.covariance, points, X):
            deviations[:, part.group.rows] = part.filled()
        gradients = self.covariance.solve(deviations)
        missing = np.isnan(self.standardizer.select(X))
        deviations[:, missing] = gradients[:, missing] = 0.0
        return deviations, gradients


class QuadraticGaussians(CorrelatedGaussians):
    def __init__(self, means: Array, covariance: Covariance) -> None:
        super().__init__(means, covariance)
        self._kernel = covariance.distance_kernel(means, self.centre)
        self.chunk_rows = self._kernel.chunk_rows

    def closed_form(self) -> ClosedForm | None:
        if (whiteners := self.covariance.whiteners) is None:
            return None
        whiteners = np.broadcast_to(whiteners, (len(self.means), *whiteners.shape[1:]))
        terms = QuadraticForms(self.means, whiteners, self.log_norms, self.centre)
        return ClosedForm(terms, lambda scores: scores)

    def shortcut(self, log_priors: Array) -> Shortcut | None:
        if (whiteners := self.covariance.whiteners) is None:
            return None
        maps, scale = affine_maps(whiteners, self.means - self.centre), self.standardizer.scale
        return QuadraticShortcut(self.log_norms + log_priors, maps, self.centre, scale)

    def _fast_distances(self, X: Array) -> Array:
        return self._kernel.compute(X)

    def _marginal(self, X: Array) -> Measure:
        measure = self._measure_about(self.means, X)
        return measure._replace(log_norms=measure.log_norms + self.log_norms[:, None])

    def distances_by_column(self, X: Array) -> Array:
        deviations, gradients = self._marginal_gradients(self.means, X)
        return deviations * gradients


class LinearGaussians(CorrelatedGaussians):
    """Gaussians with one covariance, whose scores differ by linear terms only."""

    _degree = 1

    def __init__(self, means: Array, covariance: Covariance) -> None:
        super().__init__(means, covariance)
        offsets = self.standardizer.deviations(means, self.centre)
        self._coef = covariance.solve(offsets[None])[0]  # (K, a) on standardised columns
        self.bias = -0.5 * np.einsum("ka,ka->k", offsets, self._coef)
        self.affine = Affine(self.standardizer.acting_on_rows(self._coef), self.bias, self.centre)
        self.chunk_rows = self.affine.chunk_rows

    @lazy
    def _from_centre(self) -> DistanceKernel:
        return self.covariance.distance_kernel(self.centre[None], self.centre)

    def closed_form(self) -> ClosedForm:
        return ClosedForm(self.affine, lambda scores: scores)

    def shortcut(self, log_priors: Array) -> Shortcut:
        if len(self.means) != 2:
            return self._scorer.shortcut(log_priors - log_priors.max())
        if np.isfinite(log_priors).all():
            return self._scorer.shortcut(log_priors[1] - log_priors[0])
        return self.affine.shortcut(log_priors)

    def _fast_scores(self, X: Array) -> Array:
        return as_scores(self._scorer(X))

    @lazy
    def _scorer(self) -> Affine:
        """Two classes need one product, not two. And centring the rows saves digits only if their
        offset is much larger than their spread."""
        coef, bias, centre = self.affine.coef, self.bias, self.centre
        if len(coef) == 2:
            coef, bias = np.diff(coef, axis=0), np.diff(bias)
        sizes = np.einsum("kd,sd->sk", abs(coef), [abs(centre), self.standardizer.scale])
        if (sizes[0] <= _SMALL_OFFSET * sizes[1]).all():
            return Affine(coef, bias - np.einsum("kd,d->k", coef, centre), np.zeros_like(centre))
        return Affine(coef, bias, centre)

    def _fast_distances(self, X: Array) -> Array:
        return self._from_centre.compute(X) - 2 * self.affine(X)

    def _marginal_scores(self, X: Array) -> Array:
        scores = np.empty((len(self.means), len(X)))
        for part in conditioned(self.covariance, self.centre[None], X, 3 * len(self.means)):
            hidden = self._coef.take(part.group.columns, axis=1)
            own = self._coef @ part.deviations[0].T
            own += (part.conditional.solve(hidden) * (0.5 * hidden - part.slopes)).sum(axis=1)
            scores[:, part.group.rows] = own
        scores += self.bias[:, None]
        return scores

    def _marginal(self, X: Array) -> Measure:
        distances, log_norms, dimensions = self._measure_about(self.centre[None], X)
        distances = distances - 2 * self._marginal_scores(X)
        return Measure(distances, log_norms + self.log_norms[:, None], dimensions)

    def distances_by_column(self, X: Array) -> Array:
        """A class's part differs from the others' by its coefficient times the value alone."""
        points = np.vstack([self.means.mean(axis=0), self.means])
        deviations, gradients = self._marginal_gradients(points, X)
        coef = gradients[0] - gradients[1:]
        return deviations[0] * gradients[0] - coef * (deviations[0] + deviations[1:])
