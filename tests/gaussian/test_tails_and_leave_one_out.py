import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import f, multivariate_normal, multivariate_t, t
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import LeaveOneOut, cross_val_score

from sklearn_bayesdecision import GaussianBayes, GaussianBayesCV

from ..reference import KINDS, blobs, full_covariances, with_holes

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_student_classes_keep_the_covariance(kind):
    X, y = blobs()
    model = GaussianBayes(kind, tails=5).fit(X, y)
    assert_allclose(model.covariances_, GaussianBayes(kind).fit(X, y).covariances_)
    pairs = list(zip(model.means_, full_covariances(model) * 3 / 5))
    expected = [multivariate_t(mean, shape, 5).logpdf(X) for mean, shape in pairs]
    assert_allclose(model.class_log_likelihood(X).T, expected)
    assert_allclose(model.typicality(X), f.sf(model.mahalanobis(X) * 5 / 3 / 4, 4, 5))
    expected = [
        multivariate_t(mean[1:], shape[1:, 1:], 5).logpdf(X[:, 1:]) for mean, shape in pairs
    ]
    X[:, 0] = np.nan
    assert_allclose(model.class_log_likelihood(X).T, expected)
    assert_allclose(model.predict_proba([[np.nan] * 4])[0], model.priors_)
    assert_allclose(model.predict_proba([[1e300, 0, 0, 0]]).sum(), 1)


def test_samples_have_the_tails():
    model = GaussianBayes(tails=7).fit(*blobs())
    X, y = model.sample(50_000, random_state=0)
    assert (model.typicality(X)[np.arange(len(y)), y] < 0.01).mean() == pytest.approx(
        0.01, abs=2e-3
    )


@each_kind
@pytest.mark.parametrize("ddof", [0, 1])
def test_predictive_tails_are_geissers(kind, ddof):
    X, y = load_iris(return_X_y=True)  # two of its rows are equal
    X, y = X[20:], y[20:]
    model = GaussianBayes(kind, tails="predictive", ddof=ddof).fit(X, y)
    scatters = [np.cov(X[y == k].T) * ((y == k).sum() - 1) for k in range(3)]
    for k, n in enumerate(np.bincount(y)):
        if kind == "diag":
            spread = np.sqrt(scatters[k].diagonal() * (1 + 1 / n) / (n - 1))
            expected = t.logpdf(X, n - 1, model.means_[k], spread).sum(axis=1)
        else:
            scatter, dof = (sum(scatters), 130 - 3 - 3) if kind == "tied" else (scatters[k], n - 4)
            expected = multivariate_t(model.means_[k], scatter * (1 + 1 / n) / dof, dof).logpdf(X)
        assert_allclose(model.class_log_likelihood(X)[:, k], expected)


@pytest.mark.parametrize("tails", [2, 1, -3, "heavy"])
def test_tails_without_a_covariance_are_refused(tails):
    with pytest.raises(ValueError, match="tails"):
        GaussianBayes(tails=tails).fit(*blobs())


def refits(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    model = clone(model).set_params(priors=np.bincount(y, weights) / weights.sum())
    others = weights * (1 - np.eye(len(y)))
    return np.vstack([model.fit(X, y, w).predict_proba([row]) for row, w in zip(X, others)])


@each_kind
@pytest.mark.parametrize(
    "options",
    [{}, {"ddof": 1, "pooling": 0.3}, {"tails": 4}, {"tails": "predictive", "pooling": 0.2}],
)
def test_leave_one_out_equals_refits(kind, options):
    X, y = blobs(40, 3)
    model = GaussianBayes(kind, shrinkage=None, **options)
    assert_allclose(model.leave_one_out(X, y), refits(model, X, y), atol=1e-10)
    assert not hasattr(model, "n_features_in_")


@each_kind
def test_a_row_is_left_out_with_all_its_weight(kind):
    X, y = blobs(40, 3)
    weights, model = np.arange(40) % 5 * 0.7, GaussianBayes(kind, shrinkage=None)
    assert_allclose(model.leave_one_out(X, y, weights), refits(model, X, y, weights), atol=1e-10)


def test_the_shrinkage_and_its_target_are_held():
    X, y = blobs(20, 12, 2)
    model = GaussianBayes().fit(X, y)
    kept = 1 - model.shrinkage_
    targets = [model.covariances_[k] - kept[k] * np.cov(X[y == k].T, ddof=0) for k in (0, 1)]
    logs = np.empty((20, 2))
    for i, k in np.ndindex(20, 2):
        rows = X[(y == k) & (np.arange(20) != i)]
        covariance = kept[k] * np.cov(rows.T, ddof=0) + targets[k]
        logs[i, k] = multivariate_normal(rows.mean(axis=0), covariance).logpdf(X[i])
    assert_allclose(model.leave_one_out(X, y), softmax(logs, axis=1), atol=1e-10)


@each_kind
def test_with_missing_values_it_is_close_to_refits(kind):
    X, y = blobs(60, 3, 2)
    X, model = with_holes(X, 0.1), GaussianBayes(kind)
    exact = refits(model, X, y)
    error = abs(model.leave_one_out(X, y) - exact).mean()
    assert error < abs(model.fit(X, y).predict_proba(X) - exact).mean() / 4


@each_kind
def test_the_only_row_of_a_class_cannot_be_found(kind):
    X, y = blobs(41, 3, 2)
    y[0] = 2
    proba = GaussianBayes(kind).leave_one_out(X, y)
    assert proba[0, 2] == 0
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_the_search_by_leave_one_out(scoring):
    X, y = blobs(45, 3)
    options = {"shrinkages": [0.0, 0.3], "poolings": [0.0, 0.5], "priors": "uniform"}
    search = GaussianBayesCV(cv="loo", scoring=scoring, **options).fit(X, y)
    for params, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"]):
        proba = GaussianBayes(**params, priors="uniform").leave_one_out(X, y)
        own = np.log(proba[np.arange(45), y]) if scoring else proba.argmax(axis=1) == y
        assert score == pytest.approx(own.mean())
    if scoring is None:
        slow = cross_val_score(GaussianBayes(priors="uniform"), X, y, cv=LeaveOneOut())
        assert search.cv_results_["mean_test_score"][0] == pytest.approx(slow.mean())


@each_kind
@pytest.mark.parametrize("share", [0, 0.2])
def test_leaving_out_does_not_find_classes_in_wide_noise(kind, share):
    y, shape = np.arange(20) % 2, (20, 1500 if share else 20_000)
    X = with_holes(np.random.default_rng(1).normal(size=shape), share)
    assert np.mean(GaussianBayes(kind).leave_one_out(X, y).argmax(axis=1) == y) < 0.65


@pytest.mark.parametrize(("kind", "pooling"), [("tied", 0), ("full", 0.9)])
def test_on_wide_tables_it_follows_refits_with_the_amount_held(kind, pooling):
    X, y = blobs(30, 400, 2)
    model = GaussianBayes(kind, shrinkage=0.7, pooling=pooling)
    assert abs(model.leave_one_out(X, y) - refits(model, X, y)).mean() < 0.03


def test_independent_columns_with_missing_values_are_exact():
    X, y = blobs(60, 5, 2)
    X, model = with_holes(X, 0.3), GaussianBayes("diag")
    assert_allclose(model.leave_one_out(X, y), refits(model, X, y), atol=1e-10)
