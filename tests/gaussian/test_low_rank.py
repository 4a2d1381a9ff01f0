"""The low-rank form must be the dense form's model, in far less memory."""

import pickle
from contextlib import contextmanager
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._gaussian import row_moments
from sklearn_bayesdecision._gaussian.row_moments import RowMoments

from ..reference import blobs, gaussian_log_likelihood, response, with_holes, working_megabytes


@pytest.fixture(autouse=True)
def rows_are_kept_at_any_size(monkeypatch):
    monkeypatch.setattr(row_moments, "_FEWEST_FEATURES", 0)
    monkeypatch.setattr(row_moments, "_FEWEST_ENTRIES", 0)


@contextmanager
def dense_form():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_moments, "_FEWEST_FEATURES", np.inf)
        yield


def table(name):
    rng = np.random.default_rng(0)
    X, y = blobs(24, 40, 3)
    X += rng.normal(size=(24, 2)) @ rng.normal(size=(2, 40))
    X *= 1 + y[:, None]
    if name == "constant and separating columns":
        X[:, 3], X[:, 7] = 2.5, y
    elif name == "one row in a class":
        y[0] = 3
    elif name == "repeated rows":
        X, y = np.r_[X, X[:5]], np.r_[y, y[:5]]
    elif name == "few factors":
        X = X[:, :2] @ rng.normal(size=(2, 40))
    elif name == "few factors that separate":
        X = np.c_[X[:, :2], y] @ rng.normal(size=(3, 40))
    elif name.startswith("many classes"):
        X, y = blobs(100, 8, 25)
        y[60:] = 0
        if name.endswith("redundant"):
            X = np.c_[X, X[:, 0] - X[:, 1], y % 2]
    return X * 10 ** rng.uniform(-3, 3, X.shape[1]) + 100, y


TABLES = [
    *("wide", "constant and separating columns", "one row in a class", "repeated rows"),
    *("few factors", "few factors that separate", "many classes", "many classes, redundant"),
]
MODELS = [
    bd.GaussianBayes(),
    bd.GaussianBayes("tied"),
    bd.GaussianBayes(shrinkage=0.2, pooling=0.4, ddof=1),
    bd.GaussianBayes(pooling=0.5, tails="predictive"),
]
LINEAR = [
    bd.LeastSquaresLinearClassifier(),
    bd.LeastSquaresLinearClassifier(2.0, class_weight="balanced"),
    bd.LeastSquaresLinearClassifier(fit_intercept=False),
]


def both_forms(model, X, y, **options):
    with dense_form():
        dense = clone(model).fit(X, y, **options)
    return clone(model).fit(X, y, **options), dense


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_it_is_the_dense_model(model, name):
    X, y = table(name)
    ours, dense = both_forms(model, X, y, sample_weight=1 + np.arange(len(y)) % 2)
    if model.covariance_type == "full" or len(X) < X.shape[1]:
        assert isinstance(ours._statistics.moments, RowMoments)
    mixed = (X[:12] + X[12:24]) / 2
    fresh = np.r_[mixed, mixed + np.random.default_rng(1).normal(size=mixed.shape) * X.std(axis=0)]
    assert_allclose(ours.shrinkage_, dense.shrinkage_, atol=1e-9)
    scale = np.sqrt(np.outer(X.var(axis=0), X.var(axis=0))) + 1e-300
    assert_allclose(ours.covariances_ / scale, dense.covariances_ / scale, atol=1e-9)
    for rows in (fresh, with_holes(mixed, 0.1), with_holes(mixed, 0.8)):
        for method in ("predict_log_proba", "mahalanobis", "typicality", "transform", "explain"):
            found, expected = getattr(ours, method)(rows), getattr(dense, method)(rows)
            assert_allclose(
                found, expected, rtol=1e-6, atol=1e-6 * abs(expected).max(), err_msg=method
            )
    assert_allclose(ours.bhattacharyya(), dense.bhattacharyya(), rtol=1e-6)
    assert_allclose(ours.leave_one_out(X, y), dense.leave_one_out(X, y), atol=1e-6)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_likelihoods_and_samples_follow_the_reported_covariances(model):
    X, y = blobs(18, 25, 3)
    model, fresh = clone(model).fit(X * (1 + y[:, None]), y), with_holes(blobs(9, 25)[0], 0.2)
    assert_allclose(model.class_log_likelihood(fresh), gaussian_log_likelihood(model, fresh))
    drawn, labels = model.sample(60_000, random_state=0)
    expected = np.broadcast_to(model.covariances_, (3, 25, 25))[1]
    assert_allclose(np.cov(drawn[labels == 1].T), expected, atol=0.04 * expected.max())


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("model", LINEAR, ids=repr)
def test_least_squares_is_the_dense_solution(model, name):
    X, y = table(name)
    ours, dense = both_forms(model, X - 100, y)
    assert_allclose(ours.coef_ * X.std(axis=0), dense.coef_ * X.std(axis=0), atol=1e-7)


@pytest.mark.parametrize("model", [*MODELS[:2], *LINEAR[:2]], ids=repr)
@pytest.mark.parametrize("n_rows", [20, 150])
def test_streams_merges_and_pickles_equal_one_fit(model, n_rows):
    X, y = blobs(n_rows, 30)
    expected = response(clone(model).fit(X, y), X)
    streamed, parts = clone(model), []
    for rows in np.array_split(np.argsort(-y)[np.r_[1:n_rows, 0]], 13):
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(X[rows], y[rows])))
        parts.append(clone(model).partial_fit(X[rows], y[rows]))
    merged = reduce(type(model).merge, parts)
    for combined in (streamed, merged, parts[0].merge(reduce(type(model).merge, parts[1:]))):
        assert_allclose(response(combined, X), expected, atol=1e-9)
    statistics = streamed._statistics
    assert isinstance(getattr(statistics, "moments", statistics), RowMoments) == (n_rows == 20)


def test_the_search_is_that_of_the_dense_form():
    ours, dense = both_forms(bd.GaussianBayesCV(cv=3, scoring="neg_log_loss"), *blobs(30, 40))
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (ours, dense)), atol=1e-8)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_training_rows_may_have_missing_values(kind):
    y = np.arange(460) % 2
    X = np.random.default_rng(0).normal(0.3 * y[:, None], size=(460, 600))
    holed = with_holes(X[:60], 0.2)
    holed[:, 5], holed[y[:60] == 1, 6] = np.nan, np.nan
    model = bd.GaussianBayes(kind).fit(holed, y[:60])
    assert model.score(X[60:], y[60:]) > 0.97
    assert abs(model.means_[0, 7:] - np.nanmean(holed[::2, 7:], axis=0)).mean() < 0.03
    variances = np.einsum("...ii->...i", model.covariances_)[..., 7:]
    assert variances.mean() == pytest.approx(np.nanvar(holed[::2, 7:], axis=0).mean(), rel=0.2)


def test_infinity_is_refused_in_any_column():
    X, y = table("constant and separating columns")
    model = bd.GaussianBayes().fit(X, y)
    for column in (0, 3):
        bad = np.where(np.arange(40) == column, np.inf, X)
        for call in (model.predict, lambda X: clone(model).fit(X, y)):
            with pytest.raises(ValueError, match="infinity"):
                call(bad)
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("shape", [(100, 20_000, 3), (2000, 256, 400)])
@pytest.mark.parametrize("model", [*MODELS[:3], LINEAR[0]], ids=repr)
def test_memory_follows_the_rows(model, shape):
    X, y = np.random.default_rng(0).normal(size=shape[:2]), np.arange(shape[0]) % shape[2]
    assert working_megabytes(lambda: clone(model).fit(X, y)) < 2 + 6 * X.nbytes / 1e6


@pytest.mark.parametrize("shape", [(150, 200, 3), (1200, 64, 20), (1500, 128, 300)])
def test_missing_values_cost_little_where_columns_are_correlated(shape):
    (n, d, k), rng = shape, np.random.default_rng(0)
    y = np.arange(n + 2000) % k
    X = rng.normal(size=(len(y), 5)) @ rng.normal(size=(5, d)) + 0.3 * rng.normal(size=(len(y), d))
    X += rng.normal(size=(k, d))[y] * 0.8 * np.sqrt(np.log(k) / d)
    model = bd.GaussianBayes(pooling=0.95, shrinkage=0.02)
    complete, holed = (
        model.fit(rows, y[:n]).score(X[n:], y[n:]) for rows in (X[:n], with_holes(X[:n], 0.1))
    )
    assert holed > complete - 0.08 > 0.4


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("name", ["one row each", "constant"])
def test_classes_that_do_not_vary(kind, name):
    X, y = np.random.default_rng(0).normal(size=(6, 20)), np.arange(6)
    X, y = (X, y) if name == "one row each" else (0 * X, y % 2)
    ours, dense = both_forms(bd.GaussianBayes(kind), X, y)
    rows = np.r_[X, with_holes(X, 0.5)]
    for method in ("predict_proba", "explain"):
        assert_allclose(getattr(ours, method)(rows), getattr(dense, method)(rows), 1e-7, 1e-7)
    assert_allclose(ours.leave_one_out(X, y).sum(axis=1), 1)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_least_squares_far_from_zero_with_no_intercept(alpha):
    X, y = blobs(20, 60, 2)
    assert (
        bd.LeastSquaresLinearClassifier(alpha, fit_intercept=False)
        .fit(X + 1e6, y)
        .score(X + 1e6, y)
        == 1
    )


def test_half_a_wide_row_may_be_missing():
    X, y = blobs(20, 10, 2)
    X = np.c_[X, np.random.default_rng(0).normal(size=(20, 20_000))]
    model = bd.GaussianBayes("tied").fit(X, y)
    assert working_megabytes(lambda: model.predict_proba(with_holes(X[:1], 0.5))) < 30
