import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from sklearn_bayesdecision import GaussianBayes, GaussianBayesCV, cost_scorer

from ..reference import KINDS, blobs, with_holes

SHRINKAGES, POOLINGS = [0.0, 0.2, "auto", "oas"], [0.0, 0.5]


def assert_same_as_grid_search(X, y, groups=None, fixed=None, **options):
    grid = {"covariance_type": KINDS, "shrinkage": SHRINKAGES, "pooling": POOLINGS}
    slow = GridSearchCV(GaussianBayes(**fixed or {}), grid, **options).fit(X, y, groups=groups)
    fast = GaussianBayesCV(shrinkages=SHRINKAGES, poolings=POOLINGS, **fixed or {}, **options).fit(
        X, y, groups=groups
    )
    assert fast.cv_results_["params"] == slow.cv_results_["params"]
    for name in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(fast.cv_results_[name], slow.cv_results_[name], atol=1e-9)
    assert fast.best_params_ == slow.best_params_
    assert fast.best_score_ == pytest.approx(slow.best_score_)
    assert_allclose(fast.predict_proba(X), slow.predict_proba(X), atol=1e-9)
    assert_array_equal(fast.best_estimator_.predict_proba(X), fast.predict_proba(X))


def mean_typicality(model, X, y):
    return model.typicality(X[::2]).mean()


@pytest.mark.parametrize(
    "scoring", [None, "neg_log_loss", "roc_auc_ovr", cost_scorer({(0, 1): 5}), mean_typicality]
)
def test_any_scorer(scoring):
    X, y = blobs()
    assert_same_as_grid_search(pd.DataFrame(X, columns=list("abcd")), y, cv=3, scoring=scoring)


@pytest.mark.parametrize("cv", [GroupKFold(3), ShuffleSplit(3, random_state=0), TimeSeriesSplit(3)])
def test_any_splitter(cv):
    X, y = blobs()
    groups = np.arange(300) // 20 if isinstance(cv, GroupKFold) else None
    assert_same_as_grid_search(X, y.astype(str), groups, {"ddof": 1, "priors": "uniform"}, cv=cv)


def test_holes():
    X, y = blobs()
    assert_same_as_grid_search(with_holes(X, 0.05), y, cv=2)


def test_a_class_that_a_fold_lacks():
    X, y = blobs()
    y[:40] = 3
    assert_same_as_grid_search(X, y, cv=KFold(3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more")
@pytest.mark.parametrize("n_rows", [60, 900])
def test_singular_candidates_score_nan(n_rows):
    X, y = load_digits(return_X_y=True)
    assert_same_as_grid_search(X[:n_rows], y[:n_rows], cv=3)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_weights_count_in_fits_and_scores(scoring):
    X, y = blobs()
    weights, fold = np.arange(300) % 3, np.arange(300) // 100

    def search(X, y, fold, **options):
        return GaussianBayesCV(cv=GroupKFold(3), scoring=scoring).fit(X, y, groups=fold, **options)

    repeated = search(*(a.repeat(weights, axis=0) for a in (X, y, fold)))
    assert_allclose(
        search(X, y, fold, sample_weight=weights).cv_results_["mean_test_score"],
        repeated.cv_results_["mean_test_score"],
    )


def test_a_fold_without_weight_is_skipped():
    search = GaussianBayesCV(cv=KFold(3)).fit(*blobs(), sample_weight=np.arange(300) >= 100)
    assert search.n_splits_ == 2
