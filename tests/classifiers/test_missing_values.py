import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn.base import clone

from sklearn_bayesdecision import GaussianBayes, HistogramNaiveBayes, LeastSquaresLinearClassifier

from ..reference import (
    KINDS,
    PROBABILISTIC,
    blobs,
    full_covariances,
    gaussian_log_likelihood,
    gaussian_proba,
    textbook_em,
    with_holes,
)

each_kind = pytest.mark.parametrize("kind", KINDS)
each_model = pytest.mark.parametrize("model", PROBABILISTIC, ids=repr)


@each_kind
@pytest.mark.parametrize(("d", "share"), [(3, 0.3), (25, 0.05), (25, 0.7)])
def test_holes_are_integrated_out(kind, d, share):
    X, y = blobs(400, d)
    model, holed = GaussianBayes(kind).fit(X * np.arange(1, d + 1), y), with_holes(X, share)
    assert_allclose(model.class_log_likelihood(holed), gaussian_log_likelihood(model, holed))
    assert_allclose(model.predict_proba(holed), gaussian_proba(model, holed), atol=1e-10)
    seen = (~np.isnan(holed)).sum(axis=1, keepdims=True)
    assert_allclose(model.typicality(holed), chi2.sf(model.mahalanobis(holed), seen.clip(1)))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_em_agrees_with_the_textbook(kind):
    X, y = blobs(150, 3, 2)
    holed = with_holes(X, 0.2)
    means, covariances = textbook_em(holed, y, kind == "tied", steps=40)
    model = GaussianBayes(kind).fit(holed, y)
    assert_allclose(model.means_, means, atol=1e-5)
    assert_allclose(full_covariances(model), covariances, atol=1e-5)


def test_diagonal_moments_use_the_observed_values():
    X, y = blobs()
    holed = with_holes(X, 0.4)
    model = GaussianBayes("diag", ddof=1).fit(holed, y)
    assert_allclose(model.means_, [np.nanmean(holed[y == k], axis=0) for k in range(3)])
    assert_allclose(
        model.covariances_, [np.nanvar(holed[y == k], axis=0, ddof=1) for k in range(3)]
    )


def test_em_works_when_every_row_has_its_own_pattern():
    X, y = blobs(3000, 30, 2)
    truth, model = GaussianBayes().fit(X, y), GaussianBayes().fit(with_holes(X, 0.25), y)
    assert_allclose(model.covariances_, truth.covariances_, atol=0.12)


@each_kind
def test_weights_equal_repeats_with_holes(kind):
    X, y = blobs()
    X, weights = with_holes(X, 0.2), np.arange(300) % 4
    repeated = GaussianBayes(kind).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(GaussianBayes(kind).fit(X, y, weights).covariances_, repeated.covariances_)


@each_model
def test_a_row_of_holes_gets_the_priors(model):
    X, y = blobs(302)
    model = clone(model).fit(with_holes(X, 0.1), y)
    assert_allclose(model.predict_proba([[np.nan] * 4])[0], model.priors_)
    assert_allclose(model.class_log_likelihood([[np.nan] * 4]), 0, atol=1e-12)


@each_model
def test_none_and_na_are_holes(model):
    X, y = blobs(90)
    X = with_holes(X, 0.1)
    expected = clone(model).fit(X, y).predict_proba(X)
    for marker in (None, pd.NA):
        objects = np.where(np.isnan(X), np.array(marker), X)
        for form in (objects, objects.tolist(), pd.DataFrame(objects)):
            assert_allclose(clone(model).fit(form, y).predict_proba(form), expected, atol=1e-9)
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    assert_allclose(clone(model).fit(masked, y).predict_proba(masked), expected, atol=1e-9)


@each_model
@pytest.mark.parametrize("value", [np.nan, 7.1])
def test_a_column_of_holes_and_at_most_one_value_has_no_effect(model, value):
    X, y = blobs()
    column = with_holes(np.full(300, value), 0.7)
    wider = clone(model).fit(np.c_[X, column], y)
    assert_allclose(
        wider.predict_proba(np.c_[X, X[:, 0]]), clone(model).fit(X, y).predict_proba(X), atol=1e-6
    )


@each_model
def test_a_feature_that_one_class_never_showed(model):
    X, y = blobs(600)
    X[:, 0] = np.random.default_rng(0).normal(50, 10, 600)
    holed = X.copy()
    holed[y == 1, 0] = np.nan
    assert clone(model).fit(holed, y).score(X, y) > clone(model).fit(X, y).score(X, y) - 0.06


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_redundant_column_stands_in_for_a_hole(kind):
    X, y = blobs()
    wider = np.c_[X, X[:, 0] + X[:, 1]]
    plain, model = GaussianBayes(kind).fit(X, y), GaussianBayes(kind).fit(wider, y)
    holed = wider.copy()
    holed[:, 0] = np.nan
    assert_allclose(model.predict_proba(holed), plain.predict_proba(X), atol=1e-9)
    holed[:, [2, 4]] = np.nan
    assert_allclose(model.predict_proba(holed), plain.predict_proba(holed[:, :4]), atol=1e-9)
    holed = wider.copy()
    holed[::3, 0] = holed[1::7, 4] = np.nan
    holed[::3, 4] = wider[::3, 4]
    assert_allclose(
        GaussianBayes(kind).fit(holed, y).predict_proba(wider), plain.predict_proba(X), atol=1e-4
    )


def test_a_histogram_drops_the_missing_feature():
    X, y = blobs()
    model, narrow = HistogramNaiveBayes().fit(X, y), HistogramNaiveBayes().fit(X[:, 1:], y)
    X[:, 0] = np.nan
    assert_allclose(model.predict_proba(X), narrow.predict_proba(X[:, 1:]))


def test_transform_takes_a_hole_at_its_expected_value():
    X, y = blobs()
    model = GaussianBayes("tied").fit(X, y)
    mean, covariance, filled = X.mean(axis=0), model.covariances_, X.copy()
    filled[:, 0] = mean[0] + (X[:, 1:] - mean[1:]) @ np.linalg.solve(
        covariance[1:, 1:], covariance[0, 1:]
    )
    X[:, 0] = np.nan
    assert_allclose(model.transform(X), model.transform(filled))


def test_least_squares_refuses_holes():
    X, y = blobs()
    with pytest.raises(ValueError, match="NaN"):
        LeastSquaresLinearClassifier().fit(with_holes(X, 0.01), y)
    with pytest.raises(ValueError, match="NaN"):
        LeastSquaresLinearClassifier().fit(X, y).predict(with_holes(X, 0.01))


@each_kind
@pytest.mark.parametrize("n_values", [2, 4])
def test_a_rarely_observed_column_does_little_harm(kind, n_values):
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(np.outer(y, [3, 0, 0, 0, 0]))
    holed = X.copy()
    holed[n_values:, 4] = np.nan
    assert GaussianBayes(kind).fit(holed, y).score(X, y) > 0.87


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize("n_rows", [40, 3000])
@pytest.mark.parametrize("value", [np.nan, 1.0])
def test_an_idle_column_does_not_change_em(kind, n_rows, value):
    X, y = blobs(n_rows, 6)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    X = with_holes(X, 0.1)
    wider = np.c_[X, np.full(n_rows, value)]
    assert_allclose(
        GaussianBayes(kind).fit(wider, y).predict_proba(wider),
        GaussianBayes(kind).fit(X, y).predict_proba(X),
        atol=1e-6,
    )


@each_kind
def test_a_shard_that_never_shows_a_column(kind):
    X, y = blobs(2000)
    X += 100
    X[:200, 0] = np.nan
    first, rest = (X[:200], y[:200]), (X[200:], y[200:])
    whole = GaussianBayes(kind).fit(X, y)
    for model in (
        GaussianBayes(kind).fit(*first).partial_fit(*rest),
        GaussianBayes(kind).fit(*rest).merge(GaussianBayes(kind).fit(*first)),
    ):
        assert_allclose(model.means_, whole.means_, atol=0.03)
        assert_allclose(model.covariances_, whole.covariances_, atol=0.08)


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_em_with_a_pattern_that_the_classes_share_and_a_class_without_rows(kind):
    X, y = blobs(360, 7, 3)
    holed = with_holes(X, 0.03)
    holed[:45] = np.where(np.arange(7) < 5, np.nan, X[:45])
    means, covariances = textbook_em(holed, y, kind == "tied", steps=20)
    model = GaussianBayes(kind).partial_fit(holed, 2 * y, classes=range(5))
    assert_allclose(model.means_[::2], means, atol=1e-5)
    found = model.covariances_[::2] if kind == "full" else [model.covariances_] * 3
    assert_allclose(found, covariances, atol=1e-5)
