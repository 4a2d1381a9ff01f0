"""From labels and scores to a ROC curve."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import class_index, read_labels
from .._data.tables import numpy_ready, real_values, refuse_dask, unmasked
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices, run_chunks
from .curve import ROCCurve

# Scores are cut by value into ranges of about this many, each merged within the cache.
_RANGE_SIZE = CHUNK_VALUES // 2


def roc_sweep(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
) -> ROCCurve:
    """Compute the ROC curve, with a point for each distinct score.

    Parameters
    ----------
    y_true : array-like of any shape
        Labels; images are welcome.
    y_score : array-like of the same shape
        Higher means more positive. Infinite scores are ranked; NaN is an error. Prefer log odds
        to probabilities, which tie once they round to 0 or 1.
    pos_label : label, optional
        The positive class, against all others. Required unless the labels are 0/1, -1/1 or
        boolean.
    sample_weight : array-like of the same shape, optional
        Frequencies: 2 is the row twice, and 0 is no row.

    Returns
    -------
    ROCCurve

    See Also
    --------
    class_score : A classifier's scores for either class.
    multiclass_auc : The area alone, for any number of classes.

    Examples
    --------
    >>> from sklearn_bayesdecision import roc_sweep
    >>> curve = roc_sweep([0, 1, 0, 1], [0.1, 0.35, 0.4, 0.8])
    >>> curve.auc, curve.tpr.tolist()
    (0.75, [0.0, 0.5, 0.5, 1.0, 1.0])
    """
    positive, weights, classes = read_truth(y_true, pos_label, sample_weight)
    return sweep(positive, read_scores(y_score, y_true, "y_score"), weights, classes)


def read_truth(
    y_true: Any, pos_label: Any, sample_weight: Any = None
) -> tuple[Array, Array | None, tuple[Any, Any]]:
    """Which entries are positive, their weights, and the (negative, positive) labels."""
    refuse_dask(y_true, "A ROC curve")
    if _shape(sample_weight):
        sample_weight = _flat_like(sample_weight, y_true, "sample_weight")
    classes, codes, weights = read_labels(
        y_true if len(_shape(y_true)) == 1 else np.ravel(y_true), sample_weight
    )
    labels = classes.tolist()
    if len(labels) < 2:
        raise ValueError(
            f"A ROC curve needs two classes, but y_true has one class or none: {labels}."
        )
    if pos_label is None:
        if labels not in ([0, 1], [-1, 1]):
            raise ValueError(
                f"y_true has the labels {labels}: say which is positive with pos_label."
            )
        pos_label = 1
    index = class_index(pos_label, classes, "pos_label")
    return codes == index, weights, (labels[1 - index] if len(labels) == 2 else None, labels[index])


def read_scores(y_score: Any, y_true: Any, name: str) -> Array:
    return real_values(_flat_like(y_score, y_true, name), name)


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(values.shape if hasattr(values, "shape") else np.shape(values))


def _flat_like(values: Any, y_true: Any, name: str) -> Array:
    refuse_dask(values, "A ROC curve")
    values = np.asarray(unmasked(numpy_ready(values)))
    if [n for n in values.shape if n != 1] != [n for n in _shape(y_true) if n != 1]:
        raise ValueError(
            f"{name} must have the shape of y_true, {_shape(y_true)}; got {values.shape}. "
            "Give one score for each label."
        )
    return values.ravel()


def sweep(
    positive: Array, scores: Array, weights: Array | None, classes: tuple[Any, Any]
) -> ROCCurve:
    """The curve of checked arrays (n,). Two plain sorts and a merge beat one ``argsort``."""

    def sort_class(members: Array) -> tuple[Array, Array | None]:
        """Its ascending scores, and the total weight of its highest 0, 1, 2, ... scores."""
        if weights is None:
            own = _compressed(scores, members)
            own.sort()
            cumulative = None
        else:
            rows = np.flatnonzero(members & (weights > 0))
            own = scores[rows]
            order = own.argsort()
            own, cumulative = own[order], np.append(0.0, weights[rows][order[::-1]].cumsum())
        refuse_nan(own)
        return own, cumulative

    members = [~positive, positive]
    threaded = len(scores) > _RANGE_SIZE
    sides = map_chunks(sort_class, members) if threaded else list(map(sort_class, members))
    thresholds, counts = _merge(sides[0][0], sides[1][0])
    sizes = []
    for (own, cumulative), passed in zip(sides, counts):
        if cumulative is not None:
            passed[:] = cumulative[passed.astype(np.intp)]
        # Weights that were scaled to a small sum do not make the sample smaller than its rows.
        sizes.append(float(max(passed[-1], len(own))))
        passed /= passed[-1]
    return ROCCurve(thresholds, counts[0], counts[1], tuple(sizes), classes, _prevalence(sides))


def _compressed(values: Array, chosen: Array) -> Array:
    """``values[chosen]``, by pieces: ``compress`` is faster, but first lists every index."""
    out, start = np.empty(np.count_nonzero(chosen), values.dtype), 0
    for piece in row_slices(len(values), CHUNK_VALUES):
        part = values[piece].compress(chosen[piece])
        out[start : start + len(part)] = part
        start += len(part)
    return out


def refuse_nan(sorted_scores: Array) -> None:
    if np.isnan(sorted_scores[-1]):
        raise ValueError("The scores contain NaN, which has no rank.")


def _prevalence(sides: list[tuple[Array, Array | None]]) -> float:
    negative, positive = (
        len(own) if cumulative is None else cumulative[-1] for own, cumulative in sides
    )
    return float(positive / (negative + positive))


def _merge(negatives: Array, positives: Array) -> tuple[Array, list[Array]]:
    """From sorted scores to thresholds, and how many of each class are at or above each."""
    pivots = np.unique(
        np.concatenate([negatives[_RANGE_SIZE::_RANGE_SIZE], positives[_RANGE_SIZE::_RANGE_SIZE]])
    )
    cuts = [
        np.r_[0, side.searchsorted(pivots), len(side)].tolist() for side in (negatives, positives)
    ]

    def merge_range(i: int) -> tuple[Array, Array, Array]:
        (n0, n1), (p0, p1) = (cut[i : i + 2] for cut in cuts)
        both = np.concatenate([negatives[n0:n1], positives[p0:p1]])
        order = both.argsort(kind="stable")  # finds the two runs, and merges them in linear time
        both = both.take(order)
        first = np.ones(len(both), dtype=bool)
        np.not_equal(both[1:], both[:-1], out=first[1:])
        starts = np.flatnonzero(first)
        source = order if len(starts) == len(order) else order.take(starts)
        # A score's place in its own class tells how many of the other class lie below it.
        below = np.where(source < n1 - n0, source, starts - source + (n1 - n0))
        return (
            both.take(starts),
            len(negatives) - n0 - below,
            len(positives) - p0 - (starts - below),
        )

    # There is room for every score; what ties leave unused is never touched, and costs nothing.
    columns = [np.empty(len(negatives) + len(positives) + 1) for _ in range(3)]
    columns[0][0], columns[1][0], columns[2][0] = np.inf, 0.0, 0.0
    used = 1

    def append(result: tuple[Array, Array, Array]) -> None:
        nonlocal used
        for column, values in zip(columns, result):
            column[used : used + len(values)] = values[::-1]
        used += len(result[0])

    run_chunks(merge_range, range(len(pivots), -1, -1), append)
    thresholds, *counts = (c[:used] if 2 * used > len(c) else c[:used].copy() for c in columns)
    return thresholds, counts
