"""Data on which other libraries raise or are silently wrong."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris

from sklearn_bayesdecision import GaussianBayes, LeastSquaresLinearClassifier

from ..reference import (
    CLASSIFIERS,
    GAUSSIAN,
    KINDS,
    MIXTURES,
    PROBABILISTIC,
    blobs,
    full_covariances,
    response,
)

each_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)


def fitted(model, X, y, **options):
    return response(clone(model).fit(X, y, **options), X)


@each_classifier
@pytest.mark.parametrize("scale", [0.01, [1e7, 1, 1e-10, 3], [1e120, 1e-120, 1, 1]])
def test_units(model, scale):
    X, y = load_iris(return_X_y=True)
    assert_allclose(fitted(model, X * scale, y), fitted(model, X, y), atol=1e-8)


@pytest.mark.parametrize("model", [*GAUSSIAN, LeastSquaresLinearClassifier()], ids=repr)
@pytest.mark.parametrize("scale", [1e170, 1e-170])
def test_units_whose_squares_do_not_fit_are_refused(model, scale):
    X, y = blobs()
    with pytest.raises(ValueError, match=r"Column 1 .* square"):
        clone(model).fit(X * [1, scale, 1, 1], y)


@each_classifier
def test_offset(model):
    X, y = blobs()
    moved = X + 1e9
    assert_allclose(fitted(model, moved, y), fitted(model, moved - 1e9, y), atol=1e-5)


@pytest.mark.parametrize("model", [*GAUSSIAN, LeastSquaresLinearClassifier()], ids=repr)
def test_float32_far_from_zero(model):
    y = np.arange(200_000) % 2
    X = (1e4 + np.random.default_rng(0).normal(1.82 * y[:, None], size=(len(y), 2))).astype(
        np.float32
    )
    assert_allclose(fitted(model, X, y), fitted(model, X.astype(np.float64), y), atol=1e-9)
    assert clone(model).fit(X, y).score(X, y) > 0.895


@each_classifier
@pytest.mark.parametrize(("trained", "tested"), [(1234.567, 1234.567), (0.0, 1.0), (0.1, 1e200)])
def test_a_constant_column_has_no_effect(model, trained, tested):
    X, y = blobs(301)
    wider = clone(model).fit(np.insert(X, 1, trained, axis=1), y)
    assert_allclose(
        response(wider, np.insert(X, 1, tested, axis=1)), fitted(model, X, y), atol=1e-9
    )


@each_classifier
def test_only_constant_columns_give_the_priors(model):
    y = np.repeat([0, 1], [30, 10])
    result = fitted(model, np.full((40, 3), 0.1), y)
    assert_allclose(result, -0.5 if result.ndim == 1 else np.tile([0.75, 0.25], (40, 1)))


@pytest.mark.parametrize("model", [*GAUSSIAN[:2], LeastSquaresLinearClassifier()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_redundant_columns_have_no_effect(model, dtype):
    X, y = blobs()
    wider = np.c_[X, X[:, 0], X @ [0.3, -2, 0, 7]].astype(dtype)
    assert_allclose(
        fitted(model, wider, y), fitted(model, X, y), atol=1e3 * np.finfo(dtype).eps + 1e-10
    )


def test_a_duplicate_changes_no_likelihood():
    X, y = blobs()
    wider = np.c_[X, X[:, 2]]
    assert_allclose(
        GaussianBayes().fit(wider, y).class_log_likelihood(wider),
        GaussianBayes().fit(X, y).class_log_likelihood(X),
    )


@each_classifier
@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("fault", ["wide", "one row", "flat column"])
def test_singular_classes_get_sensible_posteriors(model, fault):
    d = 40 if fault == "wide" else 4
    rng = np.random.default_rng(0)
    y = np.arange(330) % 3
    X = rng.normal(4 * y[:, None], size=(330, d))
    if fault == "flat column":
        X[y == 1, 0] = 4.0
    train = np.arange(30) if fault == "wide" else np.arange(210)
    if fault == "one row":
        train = train[(y[train] != 1) | (train == 1)]
    model = clone(model).fit(X[train], y[train])
    assert np.isfinite(response(model, X)).all()
    if hasattr(model, "predict_proba"):  # least squares interpolates, and masks a middle class
        assert model.score(X[210:], y[210:]) > (0.85 if hasattr(model, "means_") else 0.6)


@pytest.mark.parametrize("model", [GaussianBayes(), MIXTURES[0]], ids=repr)
def test_barely_enough_rows(model):
    X, y = load_breast_cancer(return_X_y=True)
    malignant = np.random.default_rng(0).permutation(np.flatnonzero(y == 0))
    train = np.r_[malignant[:31], np.flatnonzero(y == 1)]
    assert clone(model).fit(X[train], y[train]).score(X[malignant[31:]], y[malignant[31:]]) > 0.8


@each_classifier
def test_a_perfect_column_is_used(model):
    y = np.arange(400) % 2
    X = np.c_[np.random.default_rng(0).normal(size=(400, 5)), y]
    assert clone(model).fit(X[:200], y[:200]).score(X[200:], y[200:]) == 1


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_perfect_combination_is_used(kind):
    y = np.arange(400) % 2
    noise = np.random.default_rng(0).normal(size=(400, 3))
    X = np.c_[noise, noise[:, 0] + 0.1 * y]
    model = GaussianBayes(kind).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) == 1
    assert not model.shrinkage_.any()


def _exact_log_posterior(model, row):
    with mpmath.workdps(400):
        joint = []
        for mean, covariance, prior in zip(model.means_, full_covariances(model), model.priors_):
            gap, matrix = mpmath.matrix(row) - mpmath.matrix(mean), mpmath.matrix(covariance)
            joint.append(
                mpmath.log(prior)
                - ((gap.T * matrix**-1 * gap)[0] + mpmath.log(mpmath.det(matrix))) / 2
            )
        shifted = [value - max(joint) for value in joint]
        total = mpmath.log(sum(mpmath.exp(value) for value in shifted if value > -1e5))
        return [float(value - total) for value in shifted]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("distance", [15, 5e3, 1e12, 1e150])
def test_log_posteriors_are_exact_in_the_tails(kind, distance):
    model = GaussianBayes(kind).fit(*blobs())
    row = distance * np.array([1, -0.5, 0.2, 0])
    assert_allclose(model.predict_log_proba([row])[0], _exact_log_posterior(model, row), rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_near_classes_stay_exact_beside_a_very_far_one(kind):
    X, y = blobs()
    X[y == 2] += 1e9
    model = GaussianBayes(kind).fit(X, y)
    row = X[y == 0][0]
    assert_allclose(model.predict_log_proba([row])[0], _exact_log_posterior(model, row), rtol=1e-8)


@pytest.mark.parametrize("model", PROBABILISTIC, ids=repr)
@pytest.mark.parametrize("value", [1e160, -1.7e308])
def test_overflow_keeps_the_winner(model, value):
    model = clone(model).fit(*blobs())
    directions = np.array([[1, 0, 0, 0], [1, -1, 1, -1], [np.nan, 0, 1, 0]])
    assert_allclose(
        model.predict_proba(value * directions),
        model.predict_proba(np.sign(value) * 1e9 * directions),
        atol=1e-12,
    )
    assert not np.isnan(model.class_log_likelihood(value * directions)).any()
    assert not np.isnan(model.predict_log_proba(value * directions)).any()


def test_least_squares_survives_overflow():
    X, y = blobs()
    model, direction = LeastSquaresLinearClassifier().fit(X / 1e3, y), np.array([[1, -1, 1, -1]])
    assert not np.isnan(model.decision_function(1e308 * direction)).any()


@pytest.mark.parametrize("model", [m for m in CLASSIFIERS if not hasattr(m, "cv")], ids=repr)
def test_weights(model):
    X, y = blobs()
    plain = fitted(model, X, y)
    for outlier in (1e12, 1e200, np.nan):
        weighted = clone(model).fit(
            np.r_[[[outlier] * 4], X], np.r_[9, y], sample_weight=np.r_[0, np.ones(300)]
        )
        assert_allclose(response(weighted, X), plain, atol=1e-9)
    for weight in (1e-12, 1 / 300):
        assert_allclose(fitted(model, X, y, sample_weight=np.full(300, weight)), plain, atol=1e-9)


@each_classifier
@pytest.mark.parametrize(
    "weights", [[-1] + [1] * 59, [np.nan] * 60, [np.inf] * 60, [0] * 60, [1] * 59]
)
def test_bad_weights(model, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        clone(model).fit(*blobs(60), sample_weight=weights)


def test_a_few_heavy_rows_far_from_the_light_ones():
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 2
    heavy = np.isin(np.arange(2000), rng.choice(2000, 40))
    X, weights = rng.normal(1e8 * ~heavy, 1)[:, None], np.where(heavy, 1, 1e-30)
    model = GaussianBayes("diag").fit(X, y, sample_weight=weights)
    assert_allclose(
        model.covariances_[:, 0], [X[heavy & (y == k)].var() for k in (0, 1)], rtol=1e-9
    )
    assert_array_equal(model.shrinkage_, 0)
