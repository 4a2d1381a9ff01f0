"""DeLong's test of two AUCs on the same rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, stdtr

from .._data.parameters import option
from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .sweep import read_scores, read_truth, refuse_nan
from .variance import delong_term, require_two_of_each


class AUCComparison(NamedTuple):
    """The first AUC minus the second, its test statistic, and the two-sided p-value."""

    difference: float
    statistic: float
    pvalue: float


def compare_auc(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    *,
    pos_label: Any = None,
    method: str = "welch",
) -> AUCComparison:
    """Test whether two scores of the same rows have the same AUC.

    Parameters
    ----------
    y_true : array-like of any shape
    score_a, score_b : array-like of the same shape
    pos_label : label, optional
        Required unless the labels are 0/1, -1/1 or boolean.
    method : {"welch", "delong"}, default="welch"
        "welch" is a t test on DeLong's variance, which keeps its level when a class has few rows.
        "delong" is the plain z test, as in pROC. They agree on large samples.

    Returns
    -------
    AUCComparison
        With ``difference`` (the AUC of ``score_a`` minus that of ``score_b``), ``statistic`` and
        the two-sided ``pvalue``.

    See Also
    --------
    ROCCurve.auc_interval : The uncertainty of one AUC.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, "Comparing the areas under two or more correlated receiver
    operating characteristic curves", Biometrics 44, 1988.

    Examples
    --------
    >>> from sklearn_bayesdecision import compare_auc
    >>> y, a, b = [0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6], [1, 3, 5, 2, 4, 6]
    >>> round(compare_auc(y, a, b).difference, 3)
    0.333
    >>> round(compare_auc(y, a, b, method="delong").pvalue, 3)
    0.221
    """
    option("method", method, ["welch", "delong"])
    positive = read_truth(y_true, pos_label)[0]
    n_positive = np.count_nonzero(positive)
    sizes = np.array([len(positive) - n_positive, n_positive], dtype=np.float64)
    require_two_of_each(sizes)
    scores = [read_scores(score_a, y_true, "score_a"), read_scores(score_b, y_true, "score_b")]
    first, second = map_chunks(lambda own: _others_below(positive, own), scores)
    first -= second
    # How much better the first score places each row than the second does.
    gains = -first.compress(~positive) / sizes[1], first.compress(positive) / sizes[0]
    difference = float(gains[1].mean())
    if not difference:
        return AUCComparison(0.0, 0.0, 1.0)
    terms = np.array([delong_term(own - difference, len(own)) for own in gains])
    if method == "welch":
        # A few rows can agree by chance. So each class gets the variance of one more row, on
        # which the scores do equally well.
        terms += (difference / sizes) ** 2
    with np.errstate(divide="ignore"):
        statistic = float(difference / np.sqrt(terms.sum()))
    if method == "welch":
        degrees_of_freedom = terms.sum() ** 2 / (terms**2 / (sizes - 1)).sum()
        tail = stdtr(degrees_of_freedom, -abs(statistic))
    else:
        tail = ndtr(-abs(statistic))
    return AUCComparison(difference, statistic, float(2 * tail))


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
