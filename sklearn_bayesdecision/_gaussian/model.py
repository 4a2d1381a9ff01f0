"""The stored model of a Gaussian classifier, with every automatic choice resolved."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from scipy.special import chdtrc

from .._decision.affine import HARMLESS
from .._decision.bayes_rule import BayesRule
from .._decision.discriminant import ClosedForm
from .._decision.shortcuts import Shortcut
from .._persistence.saved_form import record
from .._runtime.arrays import Array, refuse_infinity
from .._runtime.chunks import CHUNK_VALUES, with_blas_limit
from .._runtime.lazy import lazy
from .correlated import LinearGaussians, QuadraticGaussians
from .covariance.base import Covariance
from .covariance.estimate import Estimate, Shrinkage
from .densities import Gaussians, Measure
from .independent import IndependentGaussians
from .separation import FisherProjection
from .tails import StudentTails, estimate_tails


class GaussianSettings(TypedDict):
    """A Gaussian classifier's parameters, checked."""

    kind: str
    shrinkage: str | float
    pooling: float
    ddof: int
    priors: Any
    n_components: int | None
    tails: str | float


def gaussians_at(means: Array, covariance: Covariance) -> Gaussians:
    """The fastest exact densities for ``means`` (K, d) with these covariances."""
    if covariance.independent:
        return IndependentGaussians(means, covariance)
    if (shared := covariance.as_shared()) is not None:
        linear = LinearGaussians(means, shared)
        # With a class far from the rest, linear terms would cancel between the near ones.
        if len(means) <= 2 or abs(linear.bias).max() < 10 * HARMLESS:
            return linear
    return QuadraticGaussians(means, covariance)


@record("gaussian densities")
@dataclass(frozen=True, eq=False)
class GaussianDensities:
    means: Array  # (K, d)
    covariance: Covariance
    tails: StudentTails | None = None

    @classmethod
    def of(
        cls, estimate: Estimate, shrinkage: Shrinkage, tails: str | float = "gaussian"
    ) -> "GaussianDensities":
        covariance = estimate.covariance(shrinkage)
        return cls(estimate.means, covariance, estimate_tails(tails, estimate, shrinkage.amount))

    @lazy
    def gaussians(self) -> Gaussians:
        return with_blas_limit(lambda: gaussians_at(self.means, self.covariance))

    @property
    def chunk_rows(self) -> int:
        if self.tails is not None and self.tails.by_column:
            return CHUNK_VALUES // self.means.size + 1
        return self.gaussians.chunk_rows

    def scores(self, X: Array) -> Array:
        return self.gaussians.scores(X) if self.tails is None else self.log_likelihood(X)

    def log_likelihood(self, X: Array) -> Array:
        if self.tails is None:
            return self.gaussians.log_likelihood(X)
        if self.tails.by_column:
            return self.tails.log_likelihood(self.gaussians.measure_blocks(X)).sum(axis=0)
        return self.tails.log_likelihood(self.gaussians.measure(X))

    def closed_form(self) -> ClosedForm | None:
        return self.gaussians.closed_form() if self.tails is None else None

    def shortcut(self, log_priors: Array) -> Shortcut | None:
        return self.gaussians.shortcut(log_priors) if self.tails is None else None

    def tail_probability(self, measure: Measure) -> Array:
        if self.tails is not None:
            return self.tails.tail_probability(measure)
        # With no dimension, the distance is 0.
        return chdtrc(np.maximum(measure.dimensions, 1), measure.distances)

    def greatest_typicality(self, X: Array) -> Array:
        measure = self.gaussians.measure(X)
        if self.tails is None:  # the nearest is the most typical
            measure = measure._replace(distances=measure.distances.min(axis=0, keepdims=True))
        return self.tail_probability(measure).max(axis=0)

    def column_terms(self, X: Array) -> Array:
        """Each active column's own part (K, n, a) of the log likelihoods, which leave a rest."""
        refuse_infinity(X)
        if self.tails is not None and self.tails.by_column:
            return np.moveaxis(self.tails.log_likelihood(self.gaussians.measure_blocks(X)), 0, 2)
        distances = self.gaussians.distances_by_column(X)
        if self.tails is not None:  # heavy tails discount all of a far row's columns alike
            measure = self.gaussians.measure(X)
            at_mean = self.tails.log_likelihood(measure._replace(distances=0 * measure.log_norms))
            fall = at_mean - self.tails.log_likelihood(measure)
            distances *= (2 * fall / np.maximum(measure.distances, 1e-300))[:, :, None]
        return self._column_log_norms[:, None] - 0.5 * distances

    @lazy
    def _column_log_norms(self) -> Array:
        """Midway between a column's share of the log determinant if it came first, and last."""
        return 0.25 * np.log(self.covariance.precision_diagonals / self.covariance.variances)

    def evidence(self, X: Array) -> Array:
        return self.as_evidence(self.column_terms(X), self.scores(X), X)

    def as_evidence(self, terms: Array, scores: Array, X: Array) -> Array:
        """From ``terms`` (K, n, a) to evidence (d, K, n) that sums to the ``scores`` (K, n).

        What belongs to no one column, such as the correlations' share of the determinant, is
        shared out evenly over those that are observed.
        """
        units = self.covariance.standardizer
        seen = ~np.isnan(units.select(X))
        terms = np.where(seen & np.isfinite(terms), terms, 0.0)
        terms -= terms.mean(axis=0)
        rest = scores - (scores / len(scores)).sum(axis=0) - terms.sum(axis=2)
        terms += (rest / np.maximum(seen.sum(axis=1), 1))[:, :, None] * seen
        return np.moveaxis(units.expand(terms), 2, 0)

    def draw(self, k: int, n: int, rng: Any) -> Array:
        """Random rows (n, d) of class ``k``."""
        units = self.covariance.standardizer
        deviations = self.covariance.draw(k % len(self.covariance), n, rng)
        if self.tails is not None:
            deviations *= self.tails.radii(k, deviations.shape, rng)
        return self.means[k] + units.expand(deviations) * units.scale


@record("gaussian rule")
@dataclass(frozen=True, eq=False)
class GaussianRule(BayesRule):
    density: GaussianDensities
    shrinkage: Array  # (G,)
    pool_weights: Array  # (G,) each covariance's share of the pooled one
    rank: int  # the number of directions in which the training rows varied

    @classmethod
    def of(
        cls, estimate: Estimate, settings: GaussianSettings, priors: Array, present: Array
    ) -> "GaussianRule":
        shrinkage = estimate.shrinkage(settings["shrinkage"])
        density = GaussianDensities.of(estimate, shrinkage, settings["tails"])
        weights = estimate.moments.per_scatter(estimate.moments.weight)
        return cls(
            density, priors, present, shrinkage.amount, weights / weights.sum(), estimate.rank
        )

    @lazy
    def projection(self) -> FisherProjection:
        priors, density = self.priors[self.present], self.density
        return with_blas_limit(
            lambda: FisherProjection(
                density.means,
                density.covariance.average(self.pool_weights),
                priors / priors.sum(),
                self.rank,
            )
        )

    def mahalanobis(self, X: Array) -> Array:
        return self.for_all_classes(self.density.gaussians.measure(X).distances, np.inf)

    def typicality(self, X: Array) -> Array:
        measure = self.density.gaussians.measure(X)
        return self.for_all_classes(self.density.tail_probability(measure), 0.0)

    def greatest_typicality(self, X: Array) -> Array:
        return self.density.greatest_typicality(X)
