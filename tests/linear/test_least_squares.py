import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier

from sklearn_bayesdecision import LeastSquaresLinearClassifier

from ..reference import blobs, working_megabytes


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.0},
        {"alpha": 30.0},
        {"alpha": 1.0, "fit_intercept": False},
        {"alpha": 5.0, "class_weight": {0: 3}},
        {"alpha": 5.0, "class_weight": "balanced"},
    ],
)
def test_agrees_with_ridge(k, options):
    X, y = blobs(400, 6, k)
    X, y = (
        X[(y > 0) | (X[:, 0] > np.median(X[y == 0, 0]))],
        y[(y > 0) | (X[:, 0] > np.median(X[y == 0, 0]))],
    )
    ours, ridge = (
        LeastSquaresLinearClassifier(**options).fit(X, y),
        RidgeClassifier(**options).fit(X, y),
    )
    assert ours.coef_.shape == (1 if k == 2 else k, 6)
    assert_allclose(ours.coef_, np.atleast_2d(ridge.coef_))
    assert_allclose(ours.decision_function(X), ridge.decision_function(X))
    assert_array_equal(ours.predict(X), ridge.predict(X))


def test_wide_data_gets_the_least_standardised_norm():
    X, y = blobs(10, 30, 2)
    expected = (
        np.linalg.pinv((X - X.mean(axis=0)) / X.std(axis=0), 1e-10) @ (2 * y - 1) / X.std(axis=0)
    )
    assert_allclose(LeastSquaresLinearClassifier().fit(X, y).coef_[0], expected)


def test_a_column_of_ones_serves_as_the_intercept_even_far_from_zero():
    X, y = blobs(k=2)
    design = np.c_[X + 1e6, np.ones(300)]
    ours = LeastSquaresLinearClassifier(fit_intercept=False).fit(design, y)
    assert_allclose(
        ours.decision_function(design),
        LeastSquaresLinearClassifier().fit(X, y).decision_function(X),
        atol=1e-6,
    )


def test_an_unknown_class_weight_label():
    with pytest.raises(ValueError, match="class_weight label 7"):
        LeastSquaresLinearClassifier(class_weight={7: 2}).fit(*blobs())


def test_a_class_without_rows_is_never_predicted():
    X, y = blobs(k=2)
    model = LeastSquaresLinearClassifier(fit_intercept=False).partial_fit(X, y, classes=[0, 1, 2])
    assert set(model.predict(np.r_[X, -X])) == {0, 1}


@pytest.mark.parametrize("alpha", [1e-6, 3.0])
def test_ridge_on_wide_data(alpha):
    X, y = blobs(20, 50)
    assert_allclose(
        LeastSquaresLinearClassifier(alpha).fit(X, y).coef_,
        RidgeClassifier(alpha).fit(X, y).coef_,
        atol=1e-10,
    )


@pytest.mark.parametrize("is_singular", [False, True])
def test_memory_is_linear_in_the_classes(is_singular):
    X, y = np.random.default_rng(0).normal(size=(10_000, 10)), np.arange(10_000) % 5000
    X[:, 0] = X[:, 1] if is_singular else X[:, 0]
    model = LeastSquaresLinearClassifier()
    assert working_megabytes(lambda: model.fit(X, y)) < 15
    expected = np.linalg.lstsq(np.c_[X, np.ones(10_000)], 2.0 * (y == 7) - 1, rcond=None)[0]
    assert_allclose(model.coef_[7], expected[:10], atol=1e-12)


def test_constant_columns_of_a_wide_table_are_never_multiplied():
    X = np.zeros((8, 5000))
    X[:, 0], X[0, 1] = np.arange(8), 1
    model = LeastSquaresLinearClassifier(1.0)
    assert working_megabytes(lambda: model.fit(X, np.arange(8) % 2)) < 10


@pytest.mark.parametrize("seed", range(5))
def test_a_tiny_penalty_on_singular_data_gives_the_least_norm(seed):
    rng = np.random.default_rng(seed)
    y, X = rng.integers(2, size=150), np.eye(2000)[rng.integers(2000, size=150)]
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ (2 * y - 1)
    assert_allclose(LeastSquaresLinearClassifier(1e-20).fit(X, y).coef_[0], expected, atol=1e-8)
