"""DeLong's test of two AUCs on the same rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .curve import require_two_of_each
from .sweep import read_scores, read_truth, refuse_nan


class AUCComparison(NamedTuple):
    """The first AUC minus the second, its z statistic, and the two-sided p-value."""

    difference: float
    statistic: float
    pvalue: float


def compare_auc(
    y_true: ArrayLike, score_a: ArrayLike, score_b: ArrayLike, *, pos_label: Any = None
) -> AUCComparison:
    """Test whether two scores of the same rows have the same AUC, by DeLong's method.

    Parameters
    ----------
    y_true : array-like of any shape
    score_a, score_b : array-like of the same shape
    pos_label : label, optional
        Required unless the labels are 0/1, -1/1 or boolean.

    Returns
    -------
    AUCComparison
        With ``difference`` (the AUC of ``score_a`` minus that of ``score_b``), ``statistic`` and
        the two-sided ``pvalue``.

    Examples
    --------
    >>> from sklearn_bayesdecision import compare_auc
    >>> result = compare_auc([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6], [1, 3, 5, 2, 4, 6])
    >>> round(result.difference, 3), round(result.pvalue, 3)
    (0.333, 0.221)
    """
    positive = read_truth(y_true, pos_label)[0]
    n_positive = np.count_nonzero(positive)
    sizes = len(positive) - n_positive, n_positive
    require_two_of_each(sizes)
    scores = [read_scores(score_a, y_true, "score_a"), read_scores(score_b, y_true, "score_b")]
    first, second = map_chunks(lambda own: _others_below(positive, own), scores)
    first -= second
    of_negatives, of_positives = (
        first.compress(~positive) / sizes[1],
        first.compress(positive) / sizes[0],
    )
    difference = float(of_positives.mean())
    variance = of_negatives.var(ddof=1) / sizes[0] + of_positives.var(ddof=1) / sizes[1]
    with np.errstate(divide="ignore"):
        statistic = float(difference / np.sqrt(variance)) if difference else 0.0
    return AUCComparison(difference, statistic, float(2 * ndtr(-abs(statistic))))


def _others_below(positive: Array, scores: Array) -> Array:
    """For each row, the number of rows of the other class that score less, ties counting half."""
    order = scores.argsort()
    ranked, is_positive = scores.take(order), positive.take(order)
    refuse_nan(ranked)
    edges = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True])
    positives = np.append(0, is_positive.cumsum()).take(edges)
    # Twice the counts, for each run of ties: those before it plus those up to its end.
    doubled = [np.repeat(c[:-1] + c[1:], np.diff(edges)) for c in (edges - positives, positives)]
    result = np.empty(len(scores))
    result[order] = np.where(is_positive, *doubled) / 2
    return result
