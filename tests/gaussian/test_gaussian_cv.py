import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import GaussianBayes, GaussianBayesCV, cost_scorer

from ..reference import KINDS, blobs, shifted_classes, with_holes, working_megabytes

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


def test_repeated_grid_values():
    X, y = blobs()
    grid = {
        "covariance_type": ["tied", "full", "tied"],
        "pooling": [0.5, 0.2, 0.2],
        "shrinkage": [0.3] * 2,
    }
    fast = GaussianBayesCV(
        **{f"{name}s": values for name, values in grid.items()}, scoring="neg_log_loss"
    )
    slow = GridSearchCV(GaussianBayes(), grid, scoring="neg_log_loss")
    assert_allclose(*(search.fit(X, y).cv_results_["mean_test_score"] for search in (fast, slow)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_class_with_fewer_rows_than_folds(scoring, size):
    X, y = shifted_classes([100, 100, size], 3, 3)
    if scoring == "roc_auc_ovr" and size == 1:
        y[0] = 2
    search = GaussianBayesCV(["full", "tied"], poolings=[0.5], scoring=scoring).fit(X, y)
    assert search.best_score_ > (-0.5 if scoring == "neg_log_loss" else 0.7)


@pytest.mark.parametrize("to_scorer", [True, False])
def test_routed_weights_and_groups(to_scorer):
    X, y = blobs()
    params = {"sample_weight": 1 + np.arange(300) % 7, "groups": np.arange(300) // 20}
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight=to_scorer)
        options = {"cv": GroupKFold(3), "scoring": scorer}
        fast = GaussianBayesCV(["full"], shrinkages=[0.1, 0.5], poolings=[0.0], **options)
        make_pipeline(fast).fit(X, y, **params)
        weighted = GaussianBayes().set_fit_request(sample_weight=True)
        slow = GridSearchCV(weighted, {"shrinkage": [0.1, 0.5]}, **options).fit(X, y, **params)
    assert_allclose(fast.cv_results_["mean_test_score"], slow.cv_results_["mean_test_score"])


def test_a_metric_that_takes_no_weights():
    scorer = make_scorer(lambda truth, predicted: np.mean(truth == predicted))
    search = GaussianBayesCV(["diag"], scoring=scorer).fit(*blobs(), sample_weight=np.full(300, 2))
    assert search.best_score_ == pytest.approx(GaussianBayesCV(["diag"]).fit(*blobs()).best_score_)


def test_memory_does_not_grow_with_classes_times_candidates():
    X, y = np.random.default_rng(0).normal(size=(40_000, 4)), np.arange(40_000) % 200
    search = GaussianBayesCV(["full"], poolings=[0.2], cv=2)
    assert working_megabytes(lambda: search.fit(X, y)) < 30
