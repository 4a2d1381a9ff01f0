"""Fit and predict on tables whose shape and form are drawn at random."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .data import table
from .harness import Race
from .peers import scikit_learn
from .tables import describe, fit_and_predict

# Tune on other seeds, by setting BENCHMARK_SEED.
REPORTED_SEED = 2027
FORMS = ["float64", "float32", "DataFrame", "float64", "sparse"]
# Bounds that keep the slowest peer to a few seconds: on values, on scores, and on multiplications.
_MOST_VALUES, _MOST_SCORES, _MOST_WORK = 16e6, 2e7, 1e10
_SPARSE_SHARE = 0.05


class Draw(NamedTuple):
    shape: tuple[int, int, int]
    form: str


def draws(n_draws: int, quick: bool = False) -> Iterator[Draw]:
    """Rows, features and classes are log-uniform: 100 to 2e6, 2 to 20,000, and 2 to 1,000."""
    rng = np.random.default_rng(int(os.environ.get("BENCHMARK_SEED", REPORTED_SEED)))
    limit = 500 if quick else 1
    for i in range(n_draws):
        while True:
            n, d, k = np.exp(rng.uniform(np.log([100, 2, 2]), np.log([2e6, 2e4, 1e3]))).astype(int)
            work = n * d * max(min(n, d), k)
            fits = n * d < _MOST_VALUES / limit and n * k < _MOST_SCORES / limit
            if fits and work < _MOST_WORK / limit and n >= 5 * k:
                break
        yield Draw((int(n), int(d), int(k)), FORMS[i % len(FORMS)])


def drawn_table(draw: Draw) -> tuple[Any, np.ndarray]:
    X, y = table(*draw.shape)
    if draw.form == "sparse":
        share = max(_SPARSE_SHARE, min(5 / X.shape[1], 0.5))
        return sparse.csr_array(X * (np.random.default_rng(0).random(X.shape) < share)), y
    if draw.form == "DataFrame":
        return pd.DataFrame(X).add_prefix("x"), y
    return X.astype(draw.form, copy=False), y


def peers_for(model: str, draw: Draw) -> dict[str, Any]:
    """scikit-learn's solvers that can fit this shape in a reasonable time."""
    (n, d, k), peers = draw.shape, dict(scikit_learn.MODELS[model])
    if model == "full" and (n < 2 * k * d or n * k * d * d > 10 * _MOST_WORK):
        return {}  # QDA refuses singular classes
    if model == "tied":
        peers = {"LDA(svd)": scikit_learn.LDA} | (peers if n > 2 * d and k * d * d < 1e8 else {})
    if model in ("diag", "histogram") and n * k * d > _MOST_WORK / 10:
        return {}
    if draw.form != "sparse":
        return peers
    densify = partial(FunctionTransformer, sparse.csr_array.toarray, accept_sparse=True)
    peers = {
        name: lambda make=make: make_pipeline(densify(), make()) for name, make in peers.items()
    }
    if model == "least squares":
        peers["RidgeClassifier(sparse_cg)"] = partial(
            scikit_learn.RidgeClassifier, scikit_learn.RIDGE
        )
    return peers


def races(quick: bool) -> Iterator[Race]:
    """Where classes are scarce of rows we shrink and the peers do not, so answers are compared
    only on float64 tables with many rows."""
    for draw in draws(3 if quick else 60, quick):
        (n, d, k), (X, y) = draw.shape, drawn_table(draw)
        tolerance = 1e-6 if draw.form in ("float64", "DataFrame") and n > 4 * k * d else None
        for model in scikit_learn.MODELS:
            if peers := peers_for(model, draw):
                data = f"{describe(draw.shape)}, {draw.form}"
                yield from fit_and_predict(model, peers, data, X, y, tolerance=tolerance)
