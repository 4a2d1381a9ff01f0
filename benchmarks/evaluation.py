"""ROC analysis, decisions, searches, mixtures and streams."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import auc, roc_auc_score, roc_curve
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_bayesdecision as bd

from .data import table
from .harness import Race, close
from .images import training_blocks
from .peers.scikit_learn import binned
from .tables import LARGE, VARIED, describe, fit_and_predict, shrunk

QDA = partial(QuadraticDiscriminantAnalysis, solver="eigen")
BATCH = 10_000


def scores(n_rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(n_rows)
    y = (rng.random(n_rows) < 0.3).astype(np.int64)
    return y, rng.normal(y), rng.normal(y)


def _area(y: np.ndarray, score: np.ndarray, weights: Any = None) -> float:
    return auc(*roc_curve(y, score, sample_weight=weights, drop_intermediate=False)[:2])


def our_area(y: np.ndarray, score: np.ndarray, weights: Any = None) -> float:
    return bd.roc_sweep(y, score, sample_weight=weights).auc


def _delong_by_ranks(y: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """The z statistic from midranks, which is how DeLong's test is usually made fast."""
    sides, first, second = (y == 0, y == 1), rankdata(a), rankdata(b)
    gaps = [
        (first[own] - rankdata(a[own]) - second[own] + rankdata(b[own])) / other.sum()
        for own, other in (sides, sides[::-1])
    ]
    return gaps[1].mean() / np.sqrt(sum(gap.var(ddof=1) / len(gap) for gap in gaps))


def roc(quick: bool) -> Iterator[Race]:
    def race(call: str, data: str, *arguments: Any) -> Race:
        return Race(
            call,
            data,
            partial(our_area, *arguments),
            {"roc_curve": partial(_area, *arguments)},
            close(1e-10),
        )

    for n_rows in [50_000] if quick else [1_000_000, 5_000_000]:
        yield race("ROC and AUC", f"{n_rows:,} scores", *scores(n_rows)[:2])
    y, a, b = scores(50_000 if quick else 1_000_000)
    yield race("ROC and AUC, other", "150 scores", *scores(150)[:2])
    yield race("ROC and AUC, other", "ties", y, a.round(2))
    yield race("ROC and AUC, other", "float32", y, a.astype(np.float32))
    yield race("ROC and AUC, other", "weights", y, a, abs(b))
    peers = {"scipy rankdata": partial(_delong_by_ranks, y, a, b)}
    yield Race(
        "compare_auc",
        f"{len(y):,} scores",
        lambda: bd.compare_auc(y, a, b, method="delong").statistic,
        peers,
        close(1e-8),
    )


def _streamed(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    classes = np.arange(y.max() + 1)
    for start in range(0, len(X), BATCH):
        model.partial_fit(X[start : start + BATCH], y[start : start + BATCH], classes)
    return model.predict_proba(X[:10])


def wrappers(quick: bool) -> Iterator[Race]:
    shape = shrunk(VARIED, quick)
    (X, y), data = table(*shape), describe(shape)
    yield from fit_and_predict(
        "per-class bins", {"KBins + CategoricalNB": binned}, data, X, y, tolerance=None
    )
    yield Race(
        "partial_fit, diag",
        data,
        lambda: _streamed(bd.GaussianBayes("diag"), X, y),
        {"GaussianNB": lambda: _streamed(GaussianNB(var_smoothing=0), X, y)},
        close(1e-8),
    )
    costs = np.random.default_rng(0).random((shape[2],) * 2) * (1 - np.eye(shape[2]))
    wrapped, qda = (
        bd.MinimumRiskClassifier(bd.GaussianBayes(), costs=costs).fit(X, y),
        QDA().fit(X, y),
    )
    peers = {"QDA + numpy": lambda: (qda.predict_proba(X) @ costs).argmin(axis=1)}
    yield Race("minimum-risk predict", data, lambda: wrapped.predict(X), peers, np.array_equal)

    pair = y % 2
    peers = {
        "cross_val_predict + roc_auc_score": lambda: roc_auc_score(
            pair, cross_val_predict(QDA(), X, pair, method="decision_function")
        )
    }
    yield Race(
        "ROCTransformer fit",
        data,
        lambda: bd.ROCTransformer(bd.GaussianBayes()).fit(X, pair).auc_[0],
        peers,
        close(1e-8),
    )

    def piped(model: Any) -> Any:
        return make_pipeline(StandardScaler(), model).fit(X, y).predict_proba(X)

    yield Race(
        "Pipeline",
        data,
        lambda: piped(bd.GaussianBayes()),
        {"QDA(eigen)": lambda: piped(QDA())},
        close(1e-8),
    )

    def searched(model: Any) -> float:
        return GridSearchCV(model, {"shrinkage": [0.0, 0.01, 0.1]}, n_jobs=2).fit(X, y).best_score_

    yield Race(
        "GridSearchCV(n_jobs=2)",
        data,
        lambda: searched(bd.GaussianBayes()),
        {"QDA(eigen)": lambda: searched(QDA())},
        close(0.01),
    )


def streams(quick: bool) -> Iterator[Race]:
    """Here the peer is our own ``fit``, so the ratio is the share of its throughput."""
    for shape in (shrunk(shape, quick) for shape in LARGE):
        X, y = table(*shape)
        for kind in ("full", "tied", "diag"):
            make = partial(bd.GaussianBayes, kind)
            peers = {"our fit": lambda make=make, X=X, y=y: make().fit(X, y).predict_proba(X[:10])}
            yield Race(
                f"{kind} stream",
                describe(shape),
                lambda make=make, X=X, y=y: _streamed(make(), X, y),
                peers,
                close(1e-9),
            )


def search(quick: bool) -> Iterator[Race]:
    """QDA shrinks to another target, so the best scores are near each other but not equal."""
    shrinkages = np.linspace(0, 0.9, 10).tolist()
    for shape in [(600, 8, 3)] if quick else [(600, 30, 2), (50_000, 16, 3), (20_000, 64, 10)]:
        X, y = table(*shape)
        ours = partial(
            bd.GaussianBayesCV(["full"], shrinkages=shrinkages, poolings=[0.0]).fit, X, y
        )
        peers = {
            "GridSearchCV(QDA)": partial(GridSearchCV(QDA(), {"shrinkage": shrinkages}).fit, X, y)
        }
        yield Race(
            "GaussianBayesCV",
            describe(shape),
            ours,
            peers,
            lambda a, b: abs(a.best_score_ - b.best_score_) < 0.03,
        )


def mixtures(quick: bool) -> Iterator[Race]:
    """Ours must reach the peer's log likelihood, to within the 0.2% by which local optima vary."""

    X, y = table(4000 if quick else 200_000, 8, 8)
    samples = {
        "clusters in 8 features": (X + 3 * np.eye(8)[y], y % 2),
        "texture blocks": training_blocks(4000 if quick else 40_000),
    }
    for data, (X, y) in samples.items():
        for kind in ("full", "diag"):

            def per_class(X: np.ndarray = X, y: np.ndarray = y, kind: str = kind) -> list[Any]:
                return [
                    GaussianMixture(4, covariance_type=kind, random_state=0).fit(X[y == k])
                    for k in (0, 1)
                ]

            def as_likely(
                ours: Any, theirs: list[Any], X: np.ndarray = X, y: np.ndarray = y
            ) -> bool:
                own = ours.class_log_likelihood(X)[np.arange(len(y)), y].mean()
                peer = sum(m.score_samples(X[y == k]).sum() for k, m in enumerate(theirs)) / len(y)
                return own > peer - 0.002 * abs(peer)

            ours = partial(bd.GaussianMixtureBayes(covariance_type=kind, random_state=0).fit, X, y)
            yield Race(
                f"mixture fit, {kind}",
                f"{len(y):,} {data}",
                ours,
                {"GaussianMixture": per_class},
                as_likely,
            )
