"""The AUC of many classes, and how well the AUC's interval and test keep their level."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from scipy.special import ndtri, softmax
from sklearn.metrics import roc_auc_score

import sklearn_bayesdecision as bd

from .harness import Race, close


def multiclass_auc(quick: bool) -> Iterator[Race]:
    shapes = [(20_000, 10)] if quick else [(1_000_000, 10), (20_000, 50), (150, 3)]
    for (n_rows, n_classes), method in product(shapes, ["ovr", "ovo"]):
        rng = np.random.default_rng(0)
        y = rng.integers(0, n_classes, n_rows)
        proba = softmax(rng.normal(y[:, None] == np.arange(n_classes)), axis=1)
        yield Race(
            f"multiclass_auc, {method}",
            f"{n_rows:,} x {n_classes}",
            partial(bd.multiclass_auc, y, proba, method=method),
            {"roc_auc_score": partial(roc_auc_score, y, proba, multi_class=method)},
            close(1e-10),
        )


def auc_levels(quick: bool) -> list[list[str]]:
    """How often 95% intervals cover and 5% tests reject; plain DeLong is in brackets."""
    n_trials, rng = 30 if quick else 2000, np.random.default_rng(2)
    rows = [["Positives / negatives", "AUC", "Covered", "False alarms", "Power against 0.2 less"]]
    for (n_positive, n_negative), auc in product(
        [(5, 100), (10, 200), (100, 100)], [0.7, 0.9, 0.98]
    ):
        y = np.arange(n_positive + n_negative) < n_positive
        shifts = np.sqrt(2) * ndtri([[auc], [auc], [auc - 0.2]])
        counts = np.zeros((3, 2))  # by the default method, and by plain DeLong
        for _ in range(n_trials):
            first, *others = rng.normal(shifts * y)
            curve = bd.roc_sweep(y, first)
            for j, options in enumerate([{}, {"method": "delong"}]):
                low, high = curve.auc_interval(**options)
                tests = [bd.compare_auc(y, first, other, **options) for other in others]
                counts[:, j] += [low <= auc <= high, *(test.pvalue < 0.05 for test in tests)]
        shares = [f"{ours:.1%} ({plain:.1%})" for ours, plain in counts / n_trials]
        rows.append([f"{n_positive} / {n_negative}", str(auc), *shares])
    return rows
