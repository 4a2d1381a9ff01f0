"""Shrinkage rests on distinct rows, and keeps each class's own size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_sample_weight

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._data.distinct import DistinctRows
from sklearn_bayesdecision._data.rows import Table

from ..reference import shifted_classes


@given(st.integers(0, 999), st.integers(1, 3000), st.integers(1, 6), st.integers(1, 60))
def test_distinct_rows_are_counted_up_to_the_cap_however_they_are_cut(seed, n, d, cap):
    rng = np.random.default_rng(seed)
    X, codes, weights = rng.integers(-1, 2, (n, d)), rng.integers(0, 3, n), rng.integers(0, 3, n)
    exact = np.array([len(np.unique(X[(codes == k) & (weights > 0)], axis=0)) for k in range(3)])
    table = Table(X, codes, weights, 3)
    other = Table(np.asfortranarray(X, np.float32), codes, weights, 3).take(slice(n // 3, None))
    halves = DistinctRows.of(table.take(slice(n // 2)), cap).merge(DistinctRows.of(other, cap))
    for found in (DistinctRows.of(table, cap), halves):
        assert_array_equal(found.counts(np.full(3, -1)), np.where(exact < cap, exact, -1))


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 60), st.booleans())
def test_measured_rows_with_repeats_are_counted_as_well(seed, n_distinct, cap, jointly):
    rng = np.random.default_rng(seed)
    picks, weights = rng.integers(0, n_distinct, 900), rng.integers(0, 2, 900)
    table = Table(rng.normal(size=(n_distinct, 2))[picks], picks % 3, weights, 3)
    exact = np.bincount(np.unique(picks[weights > 0]) % 3, minlength=3)
    found = DistinctRows.of(table, cap, jointly=jointly).counts(np.full(3, -1))
    assert_array_equal(found, np.where((exact.sum() if jointly else exact) < cap, exact, -1))


@pytest.mark.parametrize("model", [bd.GaussianBayes(), bd.GaussianMixtureBayes(random_state=0)])
@pytest.mark.parametrize("by_repeats", [False, True])
def test_balancing_a_rare_class_keeps_its_shrinkage(model, by_repeats):
    X, y = shifted_classes([500, 15], 20, 0.7)
    if by_repeats:
        rows = np.r_[np.arange(500), np.resize(np.arange(500, 515), 495)]
        model.fit(X[rows], y[rows])
    else:
        model.fit(X, y, compute_sample_weight("balanced", y))
    rare = shifted_classes([0, 1000], 20, 0.7, seed=1)
    assert model.score(*rare) > (0.8 if isinstance(model, bd.GaussianBayes) else 0.5)


def test_repeats_in_later_batches_are_no_new_evidence():
    X, y = shifted_classes([30, 15], 20, 0.7)
    once, stream = bd.GaussianBayes().fit(X, y), bd.GaussianBayes()
    for _ in range(9):
        stream.partial_fit(X, y, sample_weight=np.full(45, 1e3))
    assert_allclose(stream.shrinkage_, once.shrinkage_)
    assert_allclose(once.merge(once).shrinkage_, once.shrinkage_)


@pytest.mark.parametrize("n_features", [40, 400])
def test_shrinkage_keeps_a_difference_in_spread(n_features):
    (X, y), (fresh, truth) = (shifted_classes([n, n], n_features, 0, n) for n in (30, 500))
    model = bd.GaussianBayes(shrinkage="auto").fit(X * (1 + y[:, None]), y)
    assert model.score(fresh * (1 + truth[:, None]), truth) > 0.97


def test_shrinking_one_class_does_not_turn_rounding_into_evidence():
    X, y = shifted_classes([900, 900], 2, 3)
    X = np.c_[X, (0.17 * X).round(4), np.random.default_rng(0).random(1800) * (y == 0)]
    model = bd.GaussianBayes().fit(X, y)
    assert model.shrinkage_[0] == 0 < model.shrinkage_[1]
    without = bd.GaussianBayes().fit(X[:, [0, 1, 4]], y)
    gap = model.decision_function(X[y == 1]) - without.decision_function(X[y == 1][:, [0, 1, 4]])
    assert abs(np.median(gap)) < 1
