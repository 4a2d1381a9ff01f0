import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from sklearn_bayesdecision import GradientDescentRegressor, mean_distance_tiebreak

from .reference import blobs


def line():
    X = blobs(100, 3)[0]
    return X, X @ [1, -2, 0.5] + 4 + np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_defaults_converge_on_unscaled_correlated_columns(fit_intercept, unit):
    X, y = load_breast_cancer(return_X_y=True)
    expected = (
        LinearRegression(fit_intercept=fit_intercept)
        .fit(X / X.std(axis=0), y)
        .predict(X / X.std(axis=0))
    )
    X = np.c_[X * unit, X[:, 0], np.full(len(y), 0.1 * fit_intercept)]
    model = GradientDescentRegressor(fit_intercept=fit_intercept).fit(X, y / unit)
    assert_allclose(model.predict(X) * unit, expected, atol=1e-6)
    assert (np.diff(model.loss_curve_) <= 1e-12 * model.loss_curve_[0]).all()


def test_a_fixed_step_is_the_textbook_update():
    (X, y), weights = line(), np.array([1.0, 0, 2, 0])
    with pytest.warns(ConvergenceWarning):
        model = GradientDescentRegressor(step_size=0.05, max_iter=7, initial_weights=weights).fit(
            X, y
        )

    def loss(w):
        return np.mean((w[0] + X @ w[1:] - y) ** 2)

    assert_allclose(model.gradient(X, y, weights), approx_fprime(weights, loss), rtol=1e-5)
    losses = [loss(weights)]
    for _ in range(7):
        weights = weights - 0.05 * model.gradient(X, y, weights)
        losses.append(loss(weights))
    assert_allclose([model.intercept_, *model.coef_], weights)
    assert_allclose(model.loss_curve_, losses)


def test_a_diverging_step_names_the_largest_stable_one():
    X, y = line()
    design = np.c_[np.ones(100), X]
    limit = 1 / np.linalg.eigvalsh(design.T @ design / 100).max()
    with pytest.raises(ValueError, match=f"largest stable.*{limit:.6g}"):
        GradientDescentRegressor(step_size=1.01 * limit).fit(X, y)
    model = GradientDescentRegressor(step_size=0.99 * limit, tol=1e-6).fit(X, y)
    assert np.linalg.norm(model.gradient(X, y, [model.intercept_, *model.coef_])) < 1e-6


@pytest.mark.parametrize("k", [1, 2, 4, 7])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_majority_wins_and_a_tie_goes_to_the_nearer_class(k, unit):
    (X, y), queries = blobs(), blobs(seed=1)[0] * unit
    model = KNeighborsClassifier(k, weights=mean_distance_tiebreak).fit(X * unit, y)
    expected = [
        min(
            set(y[rows]),
            key=lambda c, rows=rows, far=far: (-np.sum(y[rows] == c), far[y[rows] == c].mean()),
        )
        for far, rows in zip(*model.kneighbors(queries))
    ]
    assert_array_equal(model.predict(queries), expected)
    assert_array_equal(mean_distance_tiebreak([[0.0, 0.0]]), [[1, 1]])
