"""Scores that rank rows without saturating, from any classifier."""

from typing import Any

import numpy as np

from .._core.arrays import Array, log
from .._core.posterior import log_sum_exp


def log_posteriors(model: Any, X: Any) -> Array:
    """Shape (K, n)."""
    if not hasattr(model, "predict_log_proba"):
        return log(np.asarray(model.predict_proba(X), dtype=np.float64).T)
    with np.errstate(divide="ignore"):
        return np.asarray(model.predict_log_proba(X), dtype=np.float64).T


def class_scores(model: Any, X: Any, labels: Array) -> Array:
    """The score of each of ``labels`` against the rest: shape (n, len(labels))."""
    known = model.classes_.tolist()
    has_margins = hasattr(model, "decision_function")
    if hasattr(model, "predict_proba") and not (has_margins and len(known) == 2):
        logs = log_posteriors(model, X)
        columns = {label: _log_odds(logs, k) for k, label in enumerate(known) if label in labels}
    elif has_margins:
        margins = np.asarray(model.decision_function(X), dtype=np.float64).T
        columns = dict(zip(known, margins if margins.ndim == 2 else (-margins, margins)))
    else:
        raise ValueError(f"{type(model).__name__} has neither predict_proba nor decision_function.")
    if unknown := [label for label in labels.tolist() if label not in columns]:
        raise ValueError(f"The estimator was trained without the classes {unknown}.")
    return np.column_stack([columns[label] for label in labels.tolist()])


def _log_odds(logs: Array, k: int) -> Array:
    """Equal posteriors stay tied; only near 1, where they lose digits, are the others summed."""
    rest = log(-np.expm1(np.minimum(logs[k], 0.0)))
    sure = logs[k] > -1e-4
    rest[sure] = log_sum_exp(np.delete(logs[:, sure], k, axis=0))
    return logs[k] - rest
