"""Scoring in float32 must give the labels of float64, above all near the boundaries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.base import clone

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._decision.posterior import best_class, posterior
from sklearn_bayesdecision._gaussian.whitening import PairwiseProducts, Whitening, with_ones

from ..reference import GAUSSIAN, blobs, shifted_classes

MODELS = [*GAUSSIAN, bd.LeastSquaresLinearClassifier()]


def near_boundaries(scores, X):
    """Rows found by bisection, each within about 1e-9 of a change of class."""
    low, high = X[: len(X) // 2], X[len(X) // 2 :]
    for _ in range(30):
        middle = (low + high) / 2
        same = (best_class(scores(middle)) == best_class(scores(low)))[:, None]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return np.r_[low, high]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(("d", "k"), [(4, 300), (24, 30), (40, 2)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 3), (1e4, 1e10)])
def test_the_labels_are_those_of_float64(model, d, k, scale, offset):
    X, y = blobs(6000, d, k)
    X = X * scale ** np.linspace(-1, 1, d) + offset * (np.arange(d) == d - 1)
    rule = clone(model).fit(X, y).discriminant()
    rows = np.r_[X, near_boundaries(rule.scores, X[:400]), X[:9] * 1e30]
    if not isinstance(model, bd.LeastSquaresLinearClassifier):
        rows[::50, 0] = np.nan
    for given in (rows, rows[:-9].astype(np.float32)):
        assert rule.shortcut.pays_in_float32(given) or (k == 2 and given is rows)
        with np.errstate(all="ignore"):
            assert_array_equal(
                rule.shortcut.winners(given, rule.scores), best_class(rule.scores(given))
            )


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_the_bound_holds_and_leaves_few_rows_in_doubt(model):
    X, y = blobs(6000, 20, 30)
    rule = clone(model).fit(X, y).discriminant()
    rough, bound = rule.shortcut.rough_scores(X)
    errors = rough - rule.scores(X)
    assert (np.ptp(errors, axis=0) <= 2 * bound).all()
    top = np.sort(rough, axis=0)
    assert np.mean(top[-1] - top[-2] < 2 * bound) < 0.05


def test_the_two_quadratic_kernels_agree():
    rng = np.random.default_rng(0)
    maps, columns = rng.normal(size=(7, 4, 6)), with_ones(rng.normal(size=(50, 5)), np.zeros(5))
    for kernel in (Whitening, PairwiseProducts):
        assert_allclose(kernel(maps)(columns), np.square(maps @ columns).sum(axis=1))


def test_two_classes_get_the_softmax_however_far_apart():
    margins = np.r_[np.linspace(-800, 800, 999), -np.inf, np.inf]
    scores = np.array([np.minimum(-margins, 0), np.minimum(margins, 0)])
    assert_allclose(posterior(scores.copy()), softmax(scores, axis=0), rtol=1e-14, atol=1e-307)


@pytest.mark.parametrize("model", MODELS[1:], ids=repr)
@pytest.mark.parametrize("offset", [0, 1e3])
def test_long_float32_rows_are_summed_in_parts(model, offset):
    X, y = shifted_classes([150] * 5, 1200, 0.05)
    X = (X + offset).astype(np.float32)
    fitted = clone(model).fit(X[::2], y[::2])
    rule, rows = fitted.discriminant(), X[1::2]
    rough, bound = rule.shortcut.rough_scores(rows)
    assert (np.ptp(rough - rule.scores(rows), axis=0) <= 2 * bound).all()
    assert_array_equal(fitted.predict(rows), best_class(rule.scores(rows)))


@pytest.mark.parametrize("priors", [[0.3, 0.7], [0.0, 1.0], [0.5, 0.0, 0.5]])
@pytest.mark.parametrize("form", [np.float32, np.float64, sparse.csr_array])
def test_linear_winners_follow_the_priors(priors, form):
    X, y = blobs(9000, 40, len(priors))
    X = (X * (abs(X) > 2)).astype(np.float32)
    model = bd.GaussianBayes("tied", priors=priors).fit(X, y)
    joint = np.transpose([multivariate_normal(m, model.covariances_).pdf(X) for m in model.means_])
    expected = joint * priors / (joint @ priors)[:, None]
    assert_allclose(model.predict_proba(form(X)), expected, atol=1e-10)
    assert_array_equal(model.predict(form(X)), expected.argmax(axis=1))
