"""Held-out error and log loss on real tables, against forests and boosting at their defaults."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_bayesdecision import GaussianBayes, GaussianBayesCV, KernelDensityBayes, StackedBayes

from .table_sets import BUNDLED, HELD_OUT, available, coded, is_messy, load, text_columns

# Added to errors and log losses, so that a nearly perfect score does not decide a mean.
OFFSETS = np.array([0.005, 0.02])

# From a table to a model, and the table in the form that suits the model best.
Contestant = Callable[[pd.DataFrame], tuple[Any, pd.DataFrame]]


def _one_hot(model: Any) -> Contestant:
    def contestant(X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
        encoder = OneHotEncoder(handle_unknown="ignore", max_categories=24, sparse_output=False)
        columns = make_column_transformer((encoder, text_columns(X)), remainder="passthrough")
        return make_pipeline(columns, model), X

    return contestant


def _boosting(X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    few = {name: X[name].astype("category") for name in text_columns(X) if X[name].nunique() < 255}
    return HistGradientBoostingClassifier(random_state=0), coded(X).assign(**few)


def _catboost(X: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
    from catboost import CatBoostClassifier

    text = text_columns(X)
    model = CatBoostClassifier(verbose=0, allow_writing_files=False, cat_features=text)
    return model, X.assign(**{name: X[name].fillna("NA").astype(str) for name in text})


OURS: dict[str, Contestant] = {
    "StackedBayes": lambda X: (StackedBayes(), X),
    "KernelDensityBayes": _one_hot(KernelDensityBayes()),
    "GaussianBayesCV": _one_hot(GaussianBayesCV()),
    "GaussianBayes": _one_hot(GaussianBayes()),
}
PEERS: dict[str, Contestant] = {
    "forest": lambda X: (RandomForestClassifier(random_state=0, n_jobs=-1), coded(X)),
    "boosting": _boosting,
}


def losses(contestant: Contestant, X: pd.DataFrame, y: np.ndarray, most_folds: int) -> np.ndarray:
    """The error and the log loss on quarters of the rows: on all four, or fewer of a long table."""
    model, X = contestant(X)
    n_folds, results = min(4 if len(y) < 1500 else 2 if len(y) < 4000 else 1, most_folds), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of classes with fewer than four rows
        splits = list(StratifiedKFold(4, shuffle=True, random_state=0).split(y, y))
        for train, test in splits[:n_folds]:
            proba = model.fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])
            right = (proba * (y[test, None] == model.classes_)).sum(axis=1)
            wrong = model.classes_[proba.argmax(axis=1)] != y[test]
            results.append([wrong.mean(), -np.log(right.clip(1e-15)).mean()])
    return np.mean(results, axis=0)


def summary(ratios: np.ndarray) -> list[str]:
    """The geometric mean, the median, the range, and the wins and losses."""
    return [
        f"{np.exp(np.log(ratios).mean()):.2f}",
        f"{np.median(ratios):.2f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{sum(ratios < 1)}-{sum(ratios > 1)}",
    ]


def _compare(ours: list[str], peers: dict[str, Contestant], quick: bool) -> list[list[str]]:
    tables = list(map(load, BUNDLED if quick else available(HELD_OUT) or BUNDLED))
    results = {
        name: np.array([losses(own, X, y, 1 if quick else 4) for X, y in tables]) + OFFSETS
        for name, own in ({name: OURS[name] for name in ours} | peers).items()
    }
    messy = np.array([is_messy(X) for X, _ in tables])
    every = np.ones_like(messy)
    pairs = [(ours[0], peer, chosen) for peer in peers for chosen in (every, messy) if any(chosen)]
    pairs += [(name, next(iter(peers)), every) for name in ours[1:]]
    rows = [["Model", "Over", "Tables", "Measure", "Mean", "Median", "Range", "Wins-losses"]]
    for name, peer, chosen in pairs:
        which = f"{'all' if chosen is every else 'messy'} {sum(chosen)}"
        for measure, ratios in zip(("error", "log loss"), (results[name] / results[peer]).T):
            rows.append([name, peer, which, measure, *summary(ratios[chosen])])
    return rows


def report(quick: bool) -> list[list[str]]:
    """Our losses over the peers'. Messy tables have categories or missing values."""
    return _compare(list(OURS), PEERS, quick)


def against_catboost(quick: bool) -> list[list[str]]:
    """Apart from the others, since CatBoost takes about ten minutes."""
    if quick or not find_spec("catboost"):
        return [["Model"], ["Not run: this needs catboost, and a run that is not quick"]]
    return _compare(["StackedBayes"], {"CatBoost": _catboost}, quick)
