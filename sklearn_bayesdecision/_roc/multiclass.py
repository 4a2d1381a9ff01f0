"""The AUC of many classes: each against the rest, or pair by pair."""

import warnings
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from .._data.labels import read_labels, read_weights
from .._data.parameters import option
from .._data.tables import as_numbers, as_table, is_frame, numpy_ready, refuse_dask
from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .._runtime.memory import require_memory
from .sweep import refuse_nan, sweep

# Sorted values are looked up faster, which repays the sort of a class with this many rows.
_WORTH_SORTING = 256


def multiclass_auc(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    method: str = "ovr",
    average: str | None = "macro",
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
) -> float | Array:
    """Compute the area under the ROC curve for any number of classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or (n_samples, n_classes)
        Labels or, for "ovr", a 0/1 column for each class.
    y_score : array-like of shape (n_samples, n_classes)
        Log odds, probabilities or any scores that rank the rows within each column. For two
        classes, shape (n_samples,) scores the second.
    method : {"ovr", "ovo"}, default="ovr"
        Each class against the rest, or Hand and Till's mean over pairs of classes, which does not
        depend on the classes' sizes.
    average : {"macro", "weighted", "micro", "samples"} or None, default="macro"
        The plain mean, or one weighted by the classes' sizes. "micro" pools all the scores into
        one curve, for "ovr". "samples" ranks the classes within each row of a 2-D ``y_true``. A
        class with no rows has no AUC, and is left out.
    labels : array-like of shape (n_classes,), optional
        The class of each column. By default a DataFrame's column names, if they name the classes,
        or else the sorted labels of ``y_true``.
    sample_weight : array-like of shape (n_samples,), optional
    max_fpr : float in (0, 1], optional
        For "ovr": the area up to this false positive rate, rescaled so that chance is 0.5.

    Returns
    -------
    float or ndarray
        With ``average=None``, shape (n_classes,) for "ovr" and (n_classes, n_classes) for "ovo".

    See Also
    --------
    roc_sweep : One class's curve, with its operating points and interval.

    References
    ----------
    Hand and Till, "A simple generalisation of the area under the ROC curve for multiple class
    classification problems", Machine Learning 45, 2001.

    Examples
    --------
    >>> from sklearn_bayesdecision import multiclass_auc
    >>> y, scores = ["a", "b", "c", "c"], [[3, 0, 1], [0, 2, 5], [1, 1, 4], [0, 0, 6]]
    >>> multiclass_auc(y, scores, average=None).tolist()
    [1.0, 1.0, 0.75]
    >>> round(multiclass_auc(y, scores, method="ovo"), 3)
    0.917
    """
    by_pairs = option("method", method, ["ovr", "ovo"]) == "ovo"
    truth, scores, weights = _read(y_true, y_score, labels, sample_weight)
    n_classes = scores.shape[1]
    if average is not None:
        others = [] if by_pairs else ["micro", "samples"][: truth.ndim]
        option("average", average, ["macro", "weighted", *others])
    if n_classes == 1:  # two classes with one score: there is one curve
        truth, by_pairs, average = truth[:, None] == 1, False, "macro"
    if by_pairs and (max_fpr is not None or truth.ndim == 2):
        raise ValueError("method='ovo' needs one label for each row, and takes no max_fpr.")
    if average == "samples":
        return _mean(_column_areas(truth.T, scores.T, None, max_fpr), weights)
    if average == "micro":
        require_memory(40 * scores.size, "The pooled curve", "Use average='macro'.")
        positive = truth if truth.ndim == 2 else truth[:, None] == np.arange(n_classes)
        weights = None if weights is None else weights.repeat(n_classes)
        return _area(positive.ravel(), scores.ravel(), weights, max_fpr)

    if truth.ndim == 1:
        sizes = np.bincount(truth, weights, n_classes)
    else:
        sizes = truth.sum(axis=0) if weights is None else weights @ truth
    if by_pairs:
        areas, sizes = _pair_areas(truth, scores, weights, sizes), sizes[:, None] + sizes
    else:
        areas = _column_areas(truth, scores, weights, max_fpr)
    return areas if average is None else _mean(areas, sizes if average == "weighted" else None)


def _mean(areas: Array, weights: Array | None) -> float:
    """Of the areas that are defined."""
    if not (defined := ~np.isnan(areas)).any():
        return np.nan
    return float(np.average(areas[defined], weights=None if weights is None else weights[defined]))


def _read(
    y_true: Any, y_score: Any, labels: Any, sample_weight: Any
) -> tuple[Array, Array, Array | None]:
    """Each row's column (n,) or indicators (n, K), the scores (n, K) or (n, 1), and the weights."""
    for values in (y_true, y_score):
        refuse_dask(values, "multiclass_auc")
    y_true, y_score = numpy_ready(y_true), numpy_ready(y_score)
    names = list(y_score.columns) if is_frame(y_score) else []
    if not names and np.ndim(y_score) == 1:
        y_score = np.asanyarray(y_score)[:, None]
    scores = as_numbers(as_table(y_score))
    if len(y_true) != len(scores):
        raise ValueError(f"y_true has {len(y_true)} rows, but y_score has {len(scores)}.")
    if len(shape := np.shape(y_true)) == 2 and shape[1] > 1:
        if shape != scores.shape or not np.isin(y_true, (0, 1)).all():
            raise ValueError(f"A 2-D y_true must hold 0 and 1, in y_score's shape {scores.shape}.")
        truth, weights = np.asarray(y_true, dtype=bool), read_weights(sample_weight, len(scores))
    else:
        classes, codes, weights = read_labels(y_true, sample_weight)
        truth = _columns_of(classes.tolist(), labels, names, max(scores.shape[1], 2))[codes]
    if weights is not None and not (kept := weights > 0).all():
        if not kept.any():
            raise ValueError("sample_weight is zero for every row.")
        return truth[kept], scores[kept], weights[kept]
    return truth, scores, weights


def _columns_of(classes: list[Any], labels: Any, names: list[Any], n_columns: int) -> Array:
    """The column of scores that belongs to each class."""
    if len(classes) < 2 and labels is None:
        return np.zeros(1, dtype=np.intp)  # whichever column it is, no AUC is defined
    if labels is not None:
        names = np.asarray(labels).tolist()
    elif not set(classes) <= set(names):
        names = classes
    column = {label: k for k, label in enumerate(names)}
    if not len(column) == len(names) == n_columns:
        raise ValueError(
            f"y_score scores {n_columns} classes, but the labels are {names}. Give a column for "
            "each class, and name each column's class once in labels."
        )
    if unknown := [label for label in classes if label not in column]:
        raise ValueError(f"y_true has the classes {unknown}, which are not in labels.")
    return np.array(
        [column[label] for label in classes] or [0], dtype=np.min_scalar_type(n_columns)
    )


def _column_areas(
    truth: Array, scores: Array, weights: Array | None, max_fpr: float | None
) -> Array:
    """Each column's AUC (K,) against the rest, from column numbers (n,) or indicators (n, K)."""

    def against_the_rest(k: int) -> float:
        return _area(truth == k if truth.ndim == 1 else truth[:, k], scores[:, k], weights, max_fpr)

    areas = np.array(map_chunks(against_the_rest, range(scores.shape[1])))
    if undefined := np.flatnonzero(np.isnan(areas))[:10].tolist():
        message = f"Only one class is present for the curves {undefined}, so they have no AUC."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    return areas


def _area(positive: Array, scores: Array, weights: Array | None, max_fpr: float | None) -> float:
    """The AUC of one column (n,), or NaN if it has one class only."""
    n_positive = np.count_nonzero(positive)
    if n_positive in (0, len(positive)):
        return np.nan
    ranked = scores.copy()  # one pass over a strided column, not two
    if weights is not None or max_fpr is not None:
        curve = sweep(positive, ranked, weights, (False, True))
        return curve.auc if max_fpr is None else curve.partial_auc(max_fpr, standardized=True)
    own = ranked.compress(positive)
    own.sort()
    ranked.sort()
    refuse_nan(ranked)
    # Mann and Whitney: the positives' ranks, less the ranks that they have among themselves.
    twice_ranks = sum(int(places.sum()) for places in _tied_range(ranked, own))
    return (twice_ranks - int(n_positive) ** 2) / (
        2 * int(n_positive) * int(len(ranked) - n_positive)
    )


def _tied_range(ranked: Array, values: Array) -> tuple[Array, Array]:
    """``searchsorted`` from the left and from the right."""
    left = ranked.searchsorted(values)
    right = left + (ranked.take(left, mode="clip") == values)
    # Only a value that is there twice or more needs the second search.
    tied = np.flatnonzero(ranked.take(right, mode="clip") == values)
    right[tied] = ranked.searchsorted(values[tied], "right")
    return left, right


def _pair_areas(codes: Array, scores: Array, weights: Array | None, sizes: Array) -> Array:
    """The AUC of each pair (K, K): NaN on the diagonal, and for a class with no rows."""
    require_memory(40 * len(sizes) ** 2, "The pairs of classes", "Use method='ovr'.")
    by_class, present = codes.argsort(kind="stable"), np.flatnonzero(sizes)
    edges = np.append(0, np.bincount(codes, minlength=len(sizes)).cumsum())
    groups = [slice(*ends) for ends in pairwise(edges.tolist())]
    large = [rows for rows in groups if rows.stop - rows.start >= _WORTH_SORTING]

    def against_each_class(k: int) -> Array:
        values, own = scores[:, k].copy().take(by_class), groups[k]
        refuse_nan(values.max(keepdims=True))
        shares = None if weights is None else weights.take(by_class)
        for rows in large if own in large else [own, *large]:
            if shares is None:
                values[rows].sort()
            else:
                order = values[rows].argsort()
                values[rows], shares[rows] = values[rows][order], shares[rows][order]
        left, right = _tied_range(values[own], values)
        if shares is None:
            twice_below = left + right
        else:
            cumulative = np.append(0.0, shares[own].cumsum())
            twice_below = (cumulative.take(left) + cumulative.take(right)) * shares
        lost = np.add.reduceat(twice_below, edges[present]) / 2
        return 1 - lost / sizes[k] / sizes[present]

    areas = np.full((len(sizes), len(sizes)), np.nan)
    areas[np.ix_(present, present)] = map_chunks(against_each_class, present.tolist())
    np.fill_diagonal(areas, np.nan)
    return (areas + areas.T) / 2
