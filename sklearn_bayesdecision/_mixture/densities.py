"""A fitted Gaussian mixture for each class: its statistics and its discriminant."""

from dataclasses import dataclass

import numpy as np

from .._decision.discriminant import ClosedForm
from .._decision.posterior import BayesRule, log_sum_exp
from .._gaussian.base import chi_square_tail
from .._gaussian.estimation import estimate
from .._gaussian.moments import Moments
from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, spread_out
from .em import ClassFit


@record("mixture")
@dataclass(frozen=True)
class MixtureStatistics:
    """Moments of K classes and of their K x C components, with the latter's shrinkage."""

    classes: Moments
    components: Moments
    amounts: Array

    @classmethod
    def of(cls, classes: Moments, fits: list[ClassFit]) -> "MixtureStatistics":
        parts = [fit.components.untied() for fit in fits]
        fields = {
            name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(classes)
        }
        return cls(classes, type(classes)(**fields), np.concatenate([fit.amounts for fit in fits]))


class Mixtures:
    """The discriminant: each class's components, summed."""

    def __init__(self, statistics: MixtureStatistics) -> None:
        weight = statistics.components.weight.reshape(len(statistics.classes.weight), -1)
        self.shares = weight / weight.sum(axis=1, keepdims=True)
        self.alive = np.flatnonzero(weight)
        self.amounts = statistics.amounts[self.alive]
        classes = estimate(statistics.classes)
        self.estimate = estimate(statistics.components.select(self.alive), like=classes)
        self.gaussians = self.estimate.gaussians(self.amounts)
        self.chunk_rows = self.gaussians.chunk_rows

    @property
    def stand_ins(self) -> Array:
        """(K, C) indices of live components: one with no weight repeats its class's heaviest."""
        own = self._by_class(np.arange(len(self.alive)), 0)
        heaviest = np.take_along_axis(own, self.shares.argmax(axis=1)[:, None], axis=1)
        return np.where(self.shares > 0, own, heaviest)

    def _by_class(self, values: Array, fill: float) -> Array:
        if len(self.alive) < self.shares.size:
            values = spread_out(values, self.alive, self.shares.size, fill)
        return values.reshape(*self.shares.shape, *values.shape[1:])

    def pool(self, scores: Array) -> Array:
        """From the components' scores (G, n) to the classes' (K, n)."""
        return log_sum_exp(self._by_class(scores, -np.inf) + log(self.shares)[:, :, None], axis=1)

    def scores(self, X: Array) -> Array:
        return self.pool(self.gaussians.scores(X))

    def log_likelihood(self, X: Array) -> Array:
        return self.pool(self.gaussians.log_likelihood(X))

    def closed_form(self) -> ClosedForm | None:
        own = getattr(self.gaussians, "closed_form", lambda: None)()
        return own and ClosedForm(own.terms, self.pool)


class MixtureRule(BayesRule):
    density: Mixtures

    def greatest_typicality(self, X: Array) -> Array:
        measure = self.density.gaussians.measure(X)
        return chi_square_tail(measure.distances.min(axis=0), measure.dimensions)
