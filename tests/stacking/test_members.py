"""Each closed form against the slow, obvious computation."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import multivariate_t
from sklearn.linear_model import LogisticRegression, Ridge

from sklearn_bayesdecision._stacking import histograms, parzen, pool, regression, student
from sklearn_bayesdecision._stacking.features import Features
from sklearn_bayesdecision._stacking.member import Labelled, Projection
from sklearn_bayesdecision._stacking.numbers import NumberScaler

IDENTITY = Projection.scaling(np.ones(3))


def labelled(n_classes, n_rows=150):
    rng = np.random.default_rng(0)
    codes, weights = np.arange(n_rows) % n_classes, rng.uniform(0.5, 1.5, n_rows)
    values = (rng.normal(size=(3, n_rows)) + 0.8 * codes - 0.5).astype(np.float32)
    weights *= (n_rows / n_classes / np.bincount(codes, weights))[codes]
    return Labelled(Features(values, values), codes, weights, np.full(n_classes, 1 / n_classes))


def without(rows, i):
    return rows._replace(weights=rows.weights * (np.arange(len(rows.codes)) != i))


def test_left_out_least_squares_are_ridge_refits():
    rows = labelled(3)
    X, targets = rows.features.linear.T, rows.indicators.T - rows.shares
    solution = regression.least_squares(X.T, rows, [2.0])
    for i in range(5):
        refit = Ridge(2.0, fit_intercept=False).fit(X, targets, without(rows, i).weights)
        assert_allclose(solution.left_out[:, i], refit.predict(X[[i]])[0], atol=1e-5)


def test_left_out_logistic_scores_are_near_refits():
    rows = labelled(2)
    X = rows.features.linear.T
    solution = regression.logistic(X.T, rows, [2.0])
    # Two columns of coefficients under a precision of 2 are one under a precision of 1.
    peer = LogisticRegression(C=1.0, fit_intercept=False, tol=1e-8)
    fitted = peer.fit(X, rows.codes, rows.weights).decision_function(X[:20])
    refits = [
        peer.fit(X, rows.codes, without(rows, i).weights).decision_function(X)[i] for i in range(20)
    ]
    ours = np.diff(solution.left_out[:, :20], axis=0)[0]
    assert abs(ours - refits).mean() < 0.35 * abs(fitted - refits).mean()


def test_student_classes_are_scipys_and_leave_rows_out_as_refits_do():
    rows = labelled(3)
    trained = student.train_student(rows, IDENTITY)
    member, X = trained.member, rows.features.linear.T
    densities = [
        multivariate_t(np.linalg.solve(W, offset[:, 0]), np.linalg.inv(W.T @ W), 30).logpdf(X)
        for W, offset in zip(member.whiteners, member.offsets)
    ]
    clipped = -2 * np.log1p(-log_softmax(densities, axis=0) / 2)
    assert_allclose(member.scores(rows.features), clipped, atol=1e-4)
    for i in range(5):
        refit = trained.updated(trained.summarise(without(rows, i), 1))
        assert_allclose(trained.left_out[:, i], refit.scores(rows.features)[:, i], atol=2e-3)


def test_the_parzen_member_is_a_plain_sum_over_the_other_rows():
    rows = labelled(3)
    trained = parzen.train_parzen(rows, IDENTITY, IDENTITY, 1000)
    member, X = (
        trained.member,
        np.rint(trained.member.projection(rows.features.linear)).T.astype(float),
    )
    kernels = (member.core + np.square(X[:, None] - X).sum(axis=2)) ** -(2.0**member.squarings)
    np.fill_diagonal(kernels, 0)
    sums = rows.indicators * rows.weights @ (kernels / kernels.max(axis=0))
    expected = np.log((3 * sums + member.floor) / (sums.sum(axis=0) + member.floor))
    assert_allclose(trained.left_out, expected, atol=1e-3)


def test_histograms_count_each_row_in_the_leaf_that_a_plain_walk_finds():
    rows = labelled(3, 30)
    trained = histograms.train_histograms(rows, np.arange(3), np.random.default_rng(0))
    member = replace(trained.member, posteriors=0 * trained.member.posteriors)
    expected = np.zeros(member.posteriors.shape)
    for values, code, weight in zip(rows.features.linear.T, rows.codes, rows.weights):
        for cell in member.roots[:, 0]:
            while member.child[cell] != cell:
                cell = member.child[cell] + (values[member.feature[cell]] > member.threshold[cell])
            expected[cell, code] += weight
    assert_allclose(trained.summarise(rows, 1)[0], expected)


def test_left_out_histograms_know_nothing_of_a_rows_own_label():
    rows = labelled(2, 600)
    rows = rows._replace(codes=np.random.default_rng(1).permutation(rows.codes))
    trained = histograms.train_histograms(rows, np.arange(3), np.random.default_rng(0))
    assert np.mean(trained.member.scores(rows.features).argmax(axis=0) == rows.codes) > 0.7
    assert np.mean(trained.left_out.argmax(axis=0) == rows.codes) == pytest.approx(0.5, abs=0.06)


def test_the_pool_is_the_bounded_optimum():
    rng, rows = np.random.default_rng(0), labelled(3, 600)
    scores = rng.normal(size=(3, 3, 600)) + np.multiply.outer([1, 0.5, -1], rows.indicators)
    judged = pool.Judged(scores, rows.codes, rows.weights / 2, rows.shares)

    def objective(point):
        prior = 5 * np.square(point[:3] - 1 / 3).sum() + 1.5 * np.square(point[3:]).sum()
        return judged.loss(judged.log_posteriors(point[:3], point[3:])) + prior

    best = minimize(objective, np.ones(6), bounds=[(0, None)] * 3 + [(None, None)] * 3).x
    assert_allclose(np.concatenate(pool.fit_pool(judged)), best, atol=2e-3)


def test_gaps_are_filled_with_their_gaussian_expectation():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5, 5)) @ rng.normal(size=(5, 400))
    scaler, row = NumberScaler.fit(values), values[:, :1].copy()
    seen, covariance = scaler.standardised(row, float)[2:], np.linalg.inv(scaler.precision)
    row[:2] = np.nan
    expected = covariance[:2, 2:] @ np.linalg.solve(covariance[2:, 2:], seen)
    assert_allclose(scaler.standardised(row, float)[:2], expected)
