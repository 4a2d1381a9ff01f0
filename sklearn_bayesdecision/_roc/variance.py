"""DeLong's variance of an AUC, and the confidence intervals that rest on it.

A row's placement is the share of the other class that it is ranked rightly against. The AUC is the
mean placement of either class, and its variance is the sum of those of the two means.
"""

from collections.abc import Iterable

from scipy.special import ndtri

from .._runtime.arrays import Array

# A few well-separated rows show no variance. So the estimate is pooled with half a row whose
# placement has this share of the greatest possible variance. Chosen by simulation of the coverage.
_PRIOR_ROWS = 0.5
_PRIOR_SPREAD = 0.6


def require_two_of_each(sizes: Iterable[float]) -> None:
    if min(sizes) < 2:
        raise ValueError("DeLong's variance needs at least two positives and two negatives.")


def delong_term(deviations: Array, size: float, shares: Array | None = None) -> float:
    """One class's part of the variance, from its placements less their mean: shape (m,).

    ``shares`` (m,) is the part of the class that has each placement; by default, one row each.
    """
    weighted = deviations / size if shares is None else deviations * shares
    return float((weighted * deviations).sum() / (size - 1))


def _delong(auc: float, variance: float, n_rarer: float, confidence: float) -> tuple[float, float]:
    margin = float(ndtri((1 + confidence) / 2)) * variance**0.5
    return auc - margin, auc + margin


def _wilson(auc: float, variance: float, n_rarer: float, confidence: float) -> tuple[float, float]:
    """Wilson's interval for a proportion, out of the number of trials that gives this variance."""
    prior = _PRIOR_ROWS / n_rarer
    n_trials = (auc * (1 - auc) + prior) / (variance + prior * _PRIOR_SPREAD / n_rarer)
    pull = float(ndtri((1 + confidence) / 2)) ** 2 / n_trials
    centre = (auc + pull / 2) / (1 + pull)
    margin = (pull * auc * (1 - auc) + pull**2 / 4) ** 0.5 / (1 + pull)
    return min(centre - margin, auc), max(centre + margin, auc)


INTERVALS = {"wilson": _wilson, "delong": _delong}
