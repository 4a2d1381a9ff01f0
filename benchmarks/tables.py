"""Fit and predict on tables: the headline shapes, then one thing changed at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import has_fit_parameter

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
HEADLINE = [(1_000_000, 8, 2), (200_000, 64, 10), (40_000, 300, 20)]
EXTREMES = [(150, 4, 3), (5_000_000, 8, 3), (500_000, 2, 2), (14_000, 2000, 2), (100_000, 16, 500)]
VARIED = 100_000, 32, 5


def shrunk(shape: tuple[int, int, int], quick: bool) -> tuple[int, int, int]:
    n_rows, n_features, n_classes = shape
    if not quick:
        return shape
    n_features, n_classes = min(n_features, 100), min(n_classes, 20)
    return max(n_rows // 50, 4 * n_features * n_classes), n_features, n_classes


def describe(shape: tuple[int, int, int]) -> str:
    return "{:,} x {:,}, {} classes".format(*shape)


def fit_and_predict(
    model: str,
    peers: dict[str, Any],
    data: str,
    X: Any,
    y: Any,
    *,
    weights: Any = None,
    threads: int | None = None,
    tolerance: float = 1e-7,
) -> Iterator[Race]:
    def fit(make: Any) -> Any:
        estimator = make()
        if weights is None:
            return estimator.fit(X, y)
        step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        return estimator.fit(X, y, **{step + "sample_weight": weights})

    has_proba = all(hasattr(make(), "predict_proba") for make in peers.values())
    method = "predict_proba" if has_proba else "predict"
    agree = mostly_equal if method == "predict" else close(tolerance)
    fits = {name: partial(fit, make) for name, make in peers.items()}

    def fits_agree(ours: Any, theirs: Any) -> bool:
        return agree(getattr(ours, method)(X[:1000]), getattr(theirs, method)(X[:1000]))

    yield Race(f"{model} fit", data, partial(fit, OURS[model]), fits, fits_agree, threads)
    if weights is None:
        ours = partial(getattr(fit(OURS[model]), method), X)
        theirs = {name: partial(getattr(call(), method), X) for name, call in fits.items()}
        yield Race(f"{model} {method}", data, ours, theirs, agree, threads)


def on_shapes(
    shapes: list[Any], quick: bool, adapter: Any = scikit_learn, **options: Any
) -> Iterator[Race]:
    for shape in shapes:
        X, y = table(*shrunk(shape, quick))
        for model, peers in adapter.MODELS.items():
            yield from fit_and_predict(
                model, peers, describe(shrunk(shape, quick)), X, y, **options
            )


def headline(quick: bool) -> Iterator[Race]:
    yield from on_shapes(HEADLINE, quick)
    for _, n_features, n_classes in HEADLINE:
        shape = shrunk((4 * n_features * n_classes + 1000, n_features, n_classes), quick)
        X, y = table(*shape)
        for model in ("full", "tied", "diag"):
            ours = partial(OURS[model]().fit(X, y).predict_proba, X[:1])
            peers = scikit_learn.MODELS[model].items()
            theirs = {name: partial(make().fit(X, y).predict_proba, X[:1]) for name, make in peers}
            yield Race(f"{model}, one row", describe((1, *shape[1:])), ours, theirs, close(1e-7))


def extremes(quick: bool) -> Iterator[Race]:
    yield from on_shapes(EXTREMES, quick)
    # With fewer rows than features the peers can solve in the rows' space, and LDA does not shrink.
    shape = 150, 200 if quick else 2000, 3
    X, y = table(*shape)
    for model, peers in {**scikit_learn.MODELS, "tied": {"LDA(svd)": scikit_learn.LDA}}.items():
        if model != "full":  # QDA raises
            yield from fit_and_predict(
                model, peers, describe(shape), X, y, tolerance=1.0 if model == "tied" else 1e-7
            )


def forms(quick: bool) -> Iterator[Race]:
    X, y = table(*shrunk(VARIED, quick))
    rng = np.random.default_rng(0)
    variants: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "one thread": (X, y, {"threads": 1}),
        # The peers compute in float32 here; we stay in float64.
        "float32": (X.astype(np.float32), y, {"tolerance": 0.1}),
        "integers": ((X * 1e6).astype(np.int32), y, {"tolerance": 0.1}),
        "Fortran order": (np.asfortranarray(X), y, {}),
        "DataFrame": (pd.DataFrame(X).add_prefix("x"), pd.Series(y), {}),
        "string labels": (X, np.char.add("class ", y.astype(str)), {}),
    }
    for model, peers in scikit_learn.MODELS.items():
        for data, (rows, labels, options) in variants.items():
            yield from fit_and_predict(model, peers, data, rows, labels, **options)
        if model == "histogram" or all(
            has_fit_parameter(make(), "sample_weight") for make in peers.values()
        ):
            yield from fit_and_predict(
                model, peers, "weights", X, y, weights=rng.uniform(1, 2, len(y))
            )


def holes(quick: bool) -> Iterator[Race]:
    """No peer integrates holes out, so the rival imputes means, which is a different answer."""
    X, y = table(*shrunk(VARIED, quick))
    rng = np.random.default_rng(0)
    for share in (0.001, 0.05):
        holed = np.where(rng.random(X.shape) < share, np.nan, X)
        for model in ("full", "tied", "diag", "histogram"):
            name, make = next(iter(scikit_learn.MODELS[model].items()))
            peers = {f"imputer + {name}": lambda make=make: make_pipeline(SimpleImputer(), make())}
            yield from fit_and_predict(model, peers, f"{share:.1%} holes", holed, y, tolerance=1.0)
