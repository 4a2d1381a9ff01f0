"""Models in the states that a change of estimation would disturb, with all their answers.

``python -m tests.pickle_states FILE`` saves them with the installed release.
"""

import pickle
import sys
import warnings

import numpy as np
from sklearn.base import clone

import sklearn_bayesdecision as bd

from .reference import CLASSIFIERS, KINDS, blobs, with_holes

METHODS = ["predict", "predict_proba", "class_log_likelihood", "mahalanobis", "expected_cost"]


def tables():
    """Each is a name, X, y and weights."""
    X, y = blobs(90, 5)
    X *= 1 + y[:, None]
    yield "few rows", X[:18], y[:18], None
    yield "wide", *blobs(12, 16), None
    yield "weights", X[:24], y[:24], 1.0 + 30 * (y[:24] == 1)
    yield "repeats", X[:15].repeat(4, axis=0), y[:15].repeat(4), None
    yield "missing", with_holes(X, 0.15), y, None
    yield "scarce column", np.c_[X[:, :2], with_holes(X[:, 2], 0.9)], y, None
    yield "redundant", np.c_[X[:, :2], X[:, 0] - X[:, 1], np.ones(90), X[:, 2] * (y > 0)], y, None
    yield "separating", np.c_[X[:, :2], X[:, 0] + y, y == 1], y, None
    yield "skewed counts", np.c_[np.exp(X[:, 0]), X[:, 1:3].round().clip(0)], y % 2, None


def table_cases():
    others = [
        bd.GaussianBayes(shrinkage=0.3, pooling=0.4, ddof=1, priors="uniform"),
        bd.GaussianBayes("diag", shrinkage="oas"),
        bd.LeastSquaresLinearClassifier(2.0, class_weight="balanced"),
        bd.LeastSquaresLinearClassifier(fit_intercept=False),
        bd.MinimumRiskClassifier(bd.GaussianBayes(), costs={(0, 1): 3}, priors="uniform"),
    ]
    for name, X, y, weights in tables():
        fresh = X[:6] + np.random.default_rng(0).normal(size=(6, X.shape[1]))
        for estimator in [*CLASSIFIERS, *others]:
            is_linear = isinstance(estimator, bd.LeastSquaresLinearClassifier)
            if is_linear and np.isnan(X).any():
                continue
            model = clone(estimator).fit(X, y, sample_weight=weights)
            yield name, model, fresh if is_linear else np.r_[fresh, with_holes(fresh, 0.2)]
    X, y = blobs(30, 5)
    streams = [bd.HistogramNaiveBayes(), bd.LeastSquaresLinearClassifier()]
    for estimator in [*map(bd.GaussianBayes, KINDS), *streams]:
        model = clone(estimator).partial_fit(X[:9], y[:9], classes=[0, 1, 2, 3])
        yield "unfinished stream", model.partial_fit(X[9:20], y[9:20]), X[20:]
        yield "one class so far", clone(estimator).partial_fit(X[y == 0], y[y == 0]), None
    known = bd.GaussianBayes.from_parameters(X[:2, :2], [np.eye(2), [[2, 1], [1, 3]]])
    yield "known parameters", known, X[:, :2]
    mixed = np.c_[X[:, :1].astype(object), np.where(X[:, 1] > 0, "a", "b")]
    yield "categories", bd.HistogramNaiveBayes(categorical_features=[1]).fit(mixed, y), mixed


def image_cases():
    mask = np.indices((20, 24))[1] // 8
    image = np.random.default_rng(0).normal(0.3 * mask, 1 + mask)
    strokes = np.where(np.indices(mask.shape)[0] % 8 == 3, mask, -1)
    for options in [
        {},
        {"smoothing": 0},
        {"smoothing": 2.0, "costs": {(0, 1): 3}, "min_typicality": 0.01},
        {"estimator": bd.GaussianMixtureBayes(2, random_state=0)},
        {"estimator": bd.HistogramNaiveBayes()},
    ]:
        yield (
            "segmenter",
            bd.BlockSegmenter(patch_size=3, unlabeled=-1, **options).fit(image, strokes),
            image[::-1],
        )


def answers(model, X):
    """What each method returns on ``X``, and the arrays among the fitted attributes."""
    if X is None:
        return {}
    methods = [
        *METHODS,
        "transform",
        *["decision_function"] * (not hasattr(model, "predict_proba")),
    ]
    results = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    attributes = {name: getattr(model, name, None) for name in names}
    return results | {name: a for name, a in attributes.items() if isinstance(a, np.ndarray)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = [*table_cases(), *image_cases()]
    records = [(name, pickle.dumps(model, 4), X, answers(model, X)) for name, model, X in cases]
    with open(sys.argv[1], "xb") as file:
        pickle.dump(records, file, protocol=4)
