"""Scores that rank rows without saturating, from any classifier."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import steps_of
from .._data.labels import class_index
from .._data.tables import refuse_dask
from .._runtime.arrays import Array, log
from .posterior import log_sum_exp


def class_score(estimator: Any, X: Any, pos_label: Any) -> Array:
    """Score rows for one class against the rest, wherever its label sorts.

    With two classes, ``decision_function`` favours ``classes_[1]``, and so ranks the other class
    backwards. This gives the score of the class that is named.

    Parameters
    ----------
    estimator : fitted classifier
    X : array-like of shape (n_samples, n_features)
    pos_label : label

    Returns
    -------
    ndarray of shape (n_samples,)
        Log posterior odds, or the margins of a classifier that has none.

    See Also
    --------
    roc_sweep : The ROC curve of such scores.

    Examples
    --------
    >>> from sklearn_bayesdecision import GaussianBayes, class_score, roc_sweep
    >>> X, y = [[0], [1], [2], [7], [8], [9]], ["bad"] * 3 + ["good"] * 3
    >>> scores = class_score(GaussianBayes().fit(X, y), X, "bad")
    >>> roc_sweep(y, scores, pos_label="bad").auc
    1.0
    """
    check_is_fitted(estimator)
    refuse_dask(X, "class_score")
    classes = np.asarray(estimator.classes_)
    return class_scores(estimator, X, classes[[class_index(pos_label, classes, "pos_label")]])[:, 0]


def log_posteriors(model: Any, X: Any) -> Array:
    """Shape (K, n), from the model's own logs where it has them."""
    with np.errstate(divide="ignore"):
        has_logs = hasattr(model, "predict_log_proba")
        logs = model.predict_log_proba(X) if has_logs else np.log(model.predict_proba(X))
    return np.reshape(np.asarray(logs), (-1, len(model.classes_))).T


def class_margins(model: Any, X: Any) -> Array:
    """The decision function: shape (1, n) for two classes, else (K, n)."""
    n_classes = len(model.classes_)
    if n_classes > 2 and getattr(steps_of(model)[-1], "decision_function_shape", None) == "ovo":
        raise ValueError("One margin for each class is needed: use decision_function_shape='ovr'.")
    return np.asarray(model.decision_function(X)).reshape(-1, n_classes if n_classes > 2 else 1).T


def class_scores(model: Any, X: Any, labels: Array) -> Array:
    """The finite score of each of ``labels`` against the rest: shape (n, len(labels))."""
    known = np.asarray(model.classes_).tolist()
    has_margins = hasattr(model, "decision_function")
    if hasattr(model, "predict_proba") and not (has_margins and len(known) == 2):
        logs = log_posteriors(model, X)
        columns = {label: _log_odds(logs, k) for k, label in enumerate(known) if label in labels}
    elif has_margins:
        margins = class_margins(model, X)
        columns = dict(zip(known, margins if len(known) > 2 else (-margins[0], margins[0])))
    else:
        raise ValueError(f"{type(model).__name__} has neither predict_proba nor decision_function.")
    if unknown := [label for label in labels.tolist() if label not in columns]:
        raise ValueError(f"The estimator was trained without the classes {unknown}.")
    scores = np.column_stack([columns[label] for label in labels.tolist()]) * np.float32(1)
    # An infinite score would pass the threshold that is to call nothing positive.
    return scores.clip(np.finfo(scores.dtype).min / 2, np.finfo(scores.dtype).max / 2)


def _log_odds(logs: Array, k: int) -> Array:
    """The log odds (n,) of class ``k``, from log posteriors (K, n).

    Rows with equal posteriors, such as a forest's votes, must stay tied. So the other classes are
    summed only where the posterior is so near 1 that it has lost its digits.
    """
    rest = log(-np.expm1(np.minimum(logs[k], 0.0)))
    sure = logs[k] > -1e-4
    rest[sure] = log_sum_exp(np.delete(logs[:, sure], k, axis=0).astype(np.float64))
    return logs[k] - rest
