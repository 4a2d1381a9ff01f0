"""From class-major scores (K, ...) to posteriors and labels, once for all models."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, spread_out
from .._runtime.lazy import lazy

if TYPE_CHECKING:
    from .discriminant import ClosedForm
    from .shortcuts import Shortcut

# The least score that is reported. Sums of a few of them are still finite.
LOWEST = -float(np.finfo(np.float64).max) / 4


class Density(Protocol):
    """Class-conditional densities that map rows (n, d) to arrays (K, n)."""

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
    def shortcut(self) -> "Shortcut | None":
        make = getattr(self.density, "shortcut", None)
        return make(self.log_priors[:, 0]) if make and self._all_present else None

    def closed_form(self) -> "ClosedForm | None":
        own = getattr(self.density, "closed_form", lambda: None)()
        return own and own._replace(finish=lambda terms: self.with_priors(own.finish(terms)))

    def with_priors(self, scores: Array) -> Array:
        scores = self.for_all_classes(scores, -np.inf)
        scores += self.log_priors
        return scores


def _softmax(scores: Array) -> tuple[Array, Array]:
    """Overwrite ``scores`` with their softmax. Gives their maxima, and the sums below those."""
    top = np.maximum.reduce(scores)
    scores -= top
    np.exp(scores, out=scores)
    total = np.add.reduce(scores)
    scores /= total
    return top, total


def posterior(scores: Array) -> Array:
    """The softmax over classes. Overwrites ``scores``."""
    if len(scores) != 2 or scores.size < 512:
        _softmax(scores)
        return scores
    with np.errstate(over="ignore", invalid="ignore"):  # two classes need one exponential
        odds = np.exp(scores[1] - scores[0])
        np.reciprocal(1 + odds, out=scores[0])
        np.fmin(odds * scores[0], 1.0, out=scores[1])  # infinite odds give NaN, and then 1
    return scores


def normalise(scores: Array) -> Array:
    """Overwrite log joint densities (K, n) with posteriors, and give the log marginals (n,)."""
    top, total = _softmax(scores)
    return top + np.log(total)


def log_posterior(scores: Array) -> Array:
    """The log softmax, exact for the winner too, however sure it is. Overwrites ``scores``."""
    scores -= scores.max(axis=0)
    winners = scores == 0
    rest = (np.exp(scores) - winners).sum(axis=0) + (winners.sum(axis=0) - 1)
    scores -= np.log1p(rest)
    return scores


def log_odds(scores: Array) -> Array:
    """Each class's log odds against the rest, exact however sure it is. Overwrites ``scores``."""
    scores -= scores.max(axis=0)
    is_best, odds = scores == 0, np.exp(scores)
    odds -= is_best
    rivals = odds.sum(axis=0) + (is_best.sum(axis=0) - 1)  # of a winner
    rest = np.subtract(~is_best, odds, out=odds)
    rest += rivals
    rest = log(rest)
    if (underflows := rivals < 1e-300).any():  # those are summed in logs
        own, best = scores[:, underflows], is_best[:, underflows]
        rest[:, underflows] = np.where(best, log_sum_exp(np.where(best, -np.inf, own)), 0.0)
    scores -= rest
    return scores


def decision_values(scores: Array) -> Array:
    """The log odds of the second of two classes, or of each of more against the rest."""
    return scores[1] - scores[0] if len(scores) == 2 else log_odds(scores)


def log_sum_exp(scores: Array, axis: int = 0) -> Array:
    top = np.maximum(scores.max(axis=axis, keepdims=True), np.finfo(np.float64).min)
    return log(np.exp(scores - top).sum(axis=axis)) + top.squeeze(axis)


def as_scores(margins: Array) -> Array:
    """Scores for every class, where two classes may have had one margin between them."""
    return np.concatenate([np.zeros_like(margins), margins]) if len(margins) == 1 else margins


def best_class(scores: Array) -> Array:
    """``scores.argmax(axis=0)``, without the transposed copy that numpy would make."""
    if len(scores) <= 2:  # one row is a margin between two classes
        return (scores[-1] > (scores[0] if len(scores) == 2 else 0)).view(np.uint8)
    if scores.size < 2048:
        return scores.argmax(axis=0)
    countdown = np.arange(len(scores), 0, -1, dtype=np.min_scalar_type(len(scores)))
    is_best = (scores == scores.max(axis=0)).view(np.uint8)
    return len(scores) - (is_best * countdown.reshape(-1, *[1] * (scores.ndim - 1))).max(axis=0)
