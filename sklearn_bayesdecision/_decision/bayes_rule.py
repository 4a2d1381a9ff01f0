"""Bayes' rule: class densities and priors, joined into a model that scores rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, spread_out
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .discriminant import ClosedForm
from .shortcuts import Shortcut


class Density(Protocol):
    """Class-conditional densities that map rows (n, d) to arrays (K, n).

    One may also have ``closed_form()`` and ``shortcut(log_priors)``, which are then used.
    """

    @property
    def chunk_rows(self) -> int: ...

    def scores(self, X: Array) -> Array:
        """Finite log likelihoods, up to a term that each row has in all its classes."""

    def log_likelihood(self, X: Array) -> Array: ...

    def evidence(self, X: Array) -> Array:
        """Each feature's part (d, K, n) of the scores, finite, and 0 where it is missing."""


@record("bayes rule")
@dataclass(frozen=True, eq=False)
class BayesRule:
    """Densities of the ``present`` classes, and priors for all of them."""

    density: Density
    priors: Array  # (K,)
    present: Array  # (K,) bool: a stream may have declared a class that has no rows yet

    @lazy
    def chunk_rows(self) -> int:
        return self.density.chunk_rows

    @lazy
    def log_priors(self) -> Array:
        return log(self.priors)[:, None]

    @lazy
    def _all_present(self) -> bool:
        return bool(self.present.all())

    def for_all_classes(self, values: Array, fill: float) -> Array:
        if self._all_present:
            return values
        return spread_out(values, self.present, len(self.present), fill)

    def log_likelihood(self, X: Array) -> Array:
        return self.for_all_classes(self.density.log_likelihood(X), -np.inf)

    def log_joint(self, X: Array) -> Array:
        return self.log_likelihood(X) + self.log_priors

    def evidence(self, X: Array) -> Array:
        return self.for_all_classes(self.density.evidence(X).swapaxes(0, 1), 0.0).swapaxes(0, 1)

    def scores(self, X: Array) -> Array:
        return self.with_priors(self.density.scores(X))

    @lazy
    def shortcut(self) -> Shortcut | None:
        make = getattr(self.density, "shortcut", None)
        if make is None or not self._all_present:
            return None
        return with_blas_limit(lambda: make(self.log_priors[:, 0]))

    def closed_form(self) -> ClosedForm | None:
        own = getattr(self.density, "closed_form", lambda: None)()
        return own and own._replace(finish=lambda terms: self.with_priors(own.finish(terms)))

    def with_priors(self, scores: Array) -> Array:
        scores = self.for_all_classes(scores, -np.inf)
        scores += self.log_priors
        return scores
