"""The stored model of a mixture classifier: each class's Gaussian components, summed."""

from dataclasses import dataclass

import numpy as np

from .._decision.bayes_rule import BayesRule
from .._decision.discriminant import ClosedForm
from .._decision.posterior import log_sum_exp, posterior
from .._gaussian.model import GaussianDensities
from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, spread_out
from .._runtime.lazy import lazy


@record("mixture densities")
@dataclass(frozen=True, eq=False)
class MixtureDensities:
    weights: Array  # (K, C) each component's share of its class
    components: GaussianDensities  # the G that have a weight, class by class

    @property
    def chunk_rows(self) -> int:
        return self.components.chunk_rows

    @lazy
    def _alive(self) -> Array:
        return np.flatnonzero(self.weights)

    @property
    def stand_ins(self) -> Array:
        """(K, C) indices of live components: one with no weight repeats its class's heaviest."""
        own = self._by_class(np.arange(len(self._alive)), 0)
        heaviest = np.take_along_axis(own, self.weights.argmax(axis=1)[:, None], axis=1)
        return np.where(self.weights > 0, own, heaviest)

    def _by_class(self, values: Array, fill: float) -> Array:
        """From (G, ...) to (K, C, ...)."""
        if len(self._alive) < self.weights.size:
            values = spread_out(values, self._alive, self.weights.size, fill)
        return values.reshape(*self.weights.shape, *values.shape[1:])

    def _weighted(self, scores: Array) -> Array:
        return self._by_class(scores, -np.inf) + log(self.weights)[:, :, None]

    def pool(self, scores: Array) -> Array:
        """From the components' scores (G, n) to the classes' (K, n)."""
        return log_sum_exp(self._weighted(scores), axis=1)

    def scores(self, X: Array) -> Array:
        return self.pool(self.components.scores(X))

    def log_likelihood(self, X: Array) -> Array:
        return self.pool(self.components.log_likelihood(X))

    def closed_form(self) -> ClosedForm | None:
        own = self.components.closed_form()
        return own and ClosedForm(own.terms, self.pool)

    def evidence(self, X: Array) -> Array:
        """A class's columns count as they do in the components that are responsible for the row."""
        scores = self.components.scores(X)
        resp = posterior(self._weighted(scores).swapaxes(0, 1))
        terms = self._by_class(np.nan_to_num(self.components.column_terms(X)), 0.0)
        terms = np.einsum("ckn,kcna->kna", resp, terms)
        return self.components.as_evidence(terms, self.pool(scores), X)


@record("mixture rule")
@dataclass(frozen=True, eq=False)
class MixtureRule(BayesRule):
    density: MixtureDensities

    def greatest_typicality(self, X: Array) -> Array:
        return self.density.components.greatest_typicality(X)
