"""Races of a fit and its predictions, and those on tables with missing values."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import GaussianBayes, HistogramNaiveBayes, LeastSquaresLinearClassifier

from .data import table
from .harness import Race, close, mostly_equal
from .peers import scikit_learn

OURS = {
    "full": GaussianBayes,
    "tied": partial(GaussianBayes, "tied"),
    "diag": partial(GaussianBayes, "diag"),
    "histogram": partial(HistogramNaiveBayes, scikit_learn.N_BINS),
    "per-class bins": partial(HistogramNaiveBayes, scikit_learn.N_BINS, binning="per_class"),
    "least squares": partial(LeastSquaresLinearClassifier, scikit_learn.RIDGE),
}
LARGE = [(1_000_000, 8, 2), (200_000, 64, 10), (40_000, 300, 20)]
VARIED = 100_000, 32, 5
WITH_MISSING = [(2000, 12, 3), (200_000, 6, 2), (20_000, 20, 8), VARIED, (10_000, 100, 2)]


def shrunk(shape: tuple[int, int, int], quick: bool) -> tuple[int, int, int]:
    n_rows, n_features, n_classes = shape
    if not quick:
        return shape
    n_features, n_classes = min(n_features, 100), min(n_classes, 20)
    return max(n_rows // 50, 4 * n_features * n_classes), n_features, n_classes


def describe(shape: tuple[int, int, int]) -> str:
    return "{:,} x {:,}, {} classes".format(*shape)


def _labels_agree(model: Any, X: Any, tolerance: float, ours: Any, theirs: Any) -> bool:
    """Labels, which are indices, may differ in exact ties, which small counts often give, and in a
    few rows whose scores are as near as the two models are."""
    theirs = np.asarray(theirs).astype(np.intp)
    if not len(rows := np.flatnonzero(ours != theirs)):
        return True
    scores = model.decision_function(X)[rows]
    scores = np.c_[np.zeros(len(rows)), scores] if scores.ndim == 1 else scores
    own, other = (scores[np.arange(len(rows)), labels[rows]] for labels in (ours, theirs))
    untied = ours.copy()
    untied[rows] = np.where(abs(own - other) < 1e-9, ours[rows], theirs[rows])
    # Log odds move several times as far as posteriors.
    return close(10 * tolerance)(own, other) and mostly_equal(ours, untied)


def fit_and_predict(
    model: str,
    peers: dict[str, Any],
    data: str,
    X: Any,
    y: Any,
    *,
    tolerance: float | None = 1e-7,
) -> Iterator[Race]:
    """With no ``tolerance``, the peers fit another model, and answers are not compared."""
    fits = {name: lambda make=make: make().fit(X, y) for name, make in peers.items()}
    ours, theirs = OURS[model]().fit(X, y), {name: fit() for name, fit in fits.items()}
    yield Race(f"{model} fit", data, lambda: OURS[model]().fit(X, y), fits, None)
    checks = {
        "predict": partial(_labels_agree, ours, X, tolerance or 0),
        "predict_proba": close(tolerance or 0),
    }
    for method, agree in checks.items():
        if all(hasattr(peer, method) for peer in (ours, *theirs.values())):
            calls = {name: partial(getattr(peer, method), X) for name, peer in theirs.items()}
            call = partial(getattr(ours, method), X)
            yield Race(f"{model} {method}", data, call, calls, agree if tolerance else None)


def on_shapes(
    shapes: list[Any], quick: bool, adapter: Any = scikit_learn, **options: Any
) -> Iterator[Race]:
    for shape in shapes:
        X, y = table(*shrunk(shape, quick))
        for model, peers in adapter.MODELS.items():
            yield from fit_and_predict(
                model, peers, describe(shrunk(shape, quick)), X, y, **options
            )


def one_row(quick: bool) -> Iterator[Race]:
    for _, n_features, n_classes in LARGE:
        shape = shrunk((4 * n_features * n_classes + 1000, n_features, n_classes), quick)
        X, y = table(*shape)
        for model in ("full", "tied", "diag"):
            ours = partial(OURS[model]().fit(X, y).predict_proba, X[:1])
            peers = scikit_learn.MODELS[model].items()
            theirs = {name: partial(make().fit(X, y).predict_proba, X[:1]) for name, make in peers}
            yield Race(f"{model}, one row", describe((1, *shape[1:])), ours, theirs, close(1e-7))


def missing_values(quick: bool) -> Iterator[Race]:
    """No peer integrates missing values out, so the rivals impute, which is another answer."""
    imputers = {"mean imputation": SimpleImputer, "IterativeImputer": IterativeImputer}
    for shape in [(1000, 4, 2)] if quick else WITH_MISSING:
        X, y = table(*shape)
        X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
        for (rival, imputer), model in product(imputers.items(), ("full", "tied")):
            if imputer is IterativeImputer and X.size * X.shape[1] > 2e7:
                continue  # it would take minutes
            peers = {
                name: lambda make=make, imputer=imputer: make_pipeline(imputer(), make())
                for name, make in scikit_learn.MODELS[model].items()
            }
            for race in fit_and_predict(model, peers, describe(shape), X, y, tolerance=None):
                if not race.call.endswith("predict"):
                    yield replace(race, call=f"{race.call}, against {rival}")
