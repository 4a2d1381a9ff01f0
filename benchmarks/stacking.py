"""The speed of StackedBayes against forests and boosting, and of the Parzen rule."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KernelDensity

from sklearn_bayesdecision import KernelDensityBayes, StackedBayes

from .harness import Race, close
from .table_sets import available, coded, load

TIMED = [
    "sonar",
    "german",
    "email",
    "credit_data",
    "mushroom",
    "satimage",
    "HealthInsurance",
    "letter",
]


def _accuracy(model: Any, X: Any, X_test: Any, y: np.ndarray, y_test: np.ndarray) -> float:
    return model.fit(X, y).score(X_test, y_test)


def _as_accurate(ours: float, theirs: float) -> bool:
    return ours > theirs - 0.05


def _synthetic(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(n_rows, 30, n_informative=12, n_clusters_per_class=3, random_state=0)


def races(quick: bool) -> Iterator[Race]:
    forests = {
        "RandomForestClassifier": RandomForestClassifier(random_state=0),
        "RandomForestClassifier(n_jobs=-1)": RandomForestClassifier(random_state=0, n_jobs=-1),
    }
    for name in ["iris"] if quick else available(TIMED):
        X, y = load(name)
        ours, theirs = (train_test_split(own, y, random_state=0) for own in (X, coded(X)))
        yield Race(
            "StackedBayes fit and predict",
            f"{name}, {len(X):,} x {X.shape[1]}",
            partial(_accuracy, StackedBayes(), *ours),
            {label: partial(_accuracy, forest, *theirs) for label, forest in forests.items()},
            _as_accurate,
        )

    X, y = _synthetic(300 if quick else 5000)
    stack, forest = StackedBayes().fit(X, y), RandomForestClassifier(random_state=0).fit(X, y)
    yield Race(
        "StackedBayes.predict_proba",
        "1 x 30",
        partial(stack.predict_proba, X[:1]),
        {"RandomForestClassifier": partial(forest.predict_proba, X[:1])},
        lambda ours, theirs: ours.argmax() == theirs.argmax(),
    )

    parzen = KernelDensityBayes(0.7).fit(X, y)
    standard = X / parzen.scale_
    peers = [KernelDensity(bandwidth=0.7).fit(standard[y == k]) for k in (0, 1)]
    yield Race(
        "KernelDensityBayes.class_log_likelihood",
        f"{len(X[:1000]):,} x 30, {len(X):,} kernels",
        lambda: parzen.class_log_likelihood(X[:1000]).max(axis=1) + np.log(parzen.scale_).sum(),
        {
            "KernelDensity": lambda: np.max(
                [p.score_samples(standard[:1000]) for p in peers], axis=0
            )
        },
        close(1e-5),
    )


def million(quick: bool) -> Iterator[Race]:
    n_rows = 1000 if quick else 1_000_000
    X, y = _synthetic(n_rows + 1000)
    split = train_test_split(X, y, test_size=1000, random_state=0)
    yield Race(
        "StackedBayes.fit",
        f"{n_rows:,} x 30",
        partial(_accuracy, StackedBayes(), *split),
        {
            "HistGradientBoostingClassifier": partial(
                _accuracy, HistGradientBoostingClassifier(), *split
            )
        },
        _as_accurate,
    )
