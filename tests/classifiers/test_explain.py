import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.base import clone

import sklearn_bayesdecision as bd

from ..reference import KINDS, PROBABILISTIC, blobs, with_holes

STUDENTS = [bd.GaussianBayes(kind, tails=tails) for kind in KINDS for tails in (4, "predictive")]


@pytest.mark.parametrize("model", [*PROBABILISTIC, *STUDENTS], ids=repr)
def test_the_evidence_sums_to_the_posterior_and_missing_values_add_none(model):
    X, y = blobs(200)
    X = np.c_[X, np.ones(200)]
    model = clone(model).fit(X, y)
    rows = np.r_[X, with_holes(X, 0.5), 1e4 * X[:5], [[np.nan] * 5]]
    evidence = model.explain(rows)
    assert evidence.shape == (len(rows), 3, 5)
    scores = evidence.sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows), atol=1e-9)
    assert_array_equal(evidence.swapaxes(1, 2)[np.isnan(rows)], 0)
    assert_allclose(np.ptp(evidence[:200, :, 4], axis=1), 0, atol=1e-12)


def test_independent_columns_add_their_own_log_likelihood_ratio():
    X, y = blobs(k=2)
    model = bd.GaussianBayes("diag").fit(X, y)
    logs = norm.logpdf(X[:, None], model.means_, np.sqrt(model.covariances_))
    assert_allclose(np.diff(model.explain(X), axis=1), np.diff(logs, axis=1), atol=1e-12)


def test_a_linear_rule_adds_its_coefficient_times_the_offset_from_midway():
    X, y = blobs(k=2)
    model = bd.GaussianBayes("tied").fit(X, y)
    expected = model.coef_ * (X - model.means_.mean(axis=0))
    assert_allclose(np.diff(model.explain(X), axis=1)[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("model", PROBABILISTIC, ids=repr)
def test_the_column_that_decides_gets_the_evidence(model):
    y = np.arange(2000) % 2
    X = np.random.default_rng(0).normal(np.outer(y, [0, 0, 3, 0]))
    sizes = abs(np.diff(clone(model).fit(X, y).explain(X), axis=1)).mean(axis=(0, 1))
    assert sizes[2] > 4 * np.delete(sizes, 2).max()
