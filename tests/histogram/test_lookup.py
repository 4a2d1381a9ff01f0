"""The fast sums of table entries, and the shortcuts to the best class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_bayesdecision import HistogramNaiveBayes
from sklearn_bayesdecision._decision.posterior import best_class

from ..reference import blobs, with_holes


def one_value_at_a_time(model, X):
    """Log likelihoods from the public counts and edges, under Laplace's rule, up to a term."""
    total = np.zeros((len(X), len(model.classes_)))
    for j, column in enumerate(X.T):
        n_bins, seen = model.n_bins_[0, j], ~np.isnan(column)
        counts = model.histograms_[:, j, :n_bins] + 1
        if model.categories_[j] is None:
            bins = model.bin_edges_[0, j, 1:n_bins].searchsorted(column[seen], "right")
        else:
            bins = model.categories_[j].searchsorted(column[seen])
        total[seen] += np.log(counts / counts.sum(axis=1, keepdims=True)).T[bins]
    return total


@pytest.mark.parametrize("k", [2, 3, 5, 7, 12, 16, 21, 30, 45, 60])
@pytest.mark.parametrize(("d", "n_categorical"), [(5, 0), (45, 3), (65, 0), (300, 2)])
def test_every_width_of_table_gives_the_plain_sums(d, n_categorical, k):
    X, y = blobs(1200, d, k)
    X[:, :n_categorical] = X[:, :n_categorical].round()
    X = with_holes(X, 0.02)
    model = HistogramNaiveBayes(6, categorical_features=[*range(n_categorical)] or None).fit(X, y)
    expected = one_value_at_a_time(model, X)
    for rows in (slice(None), slice(3)):
        found = model.class_log_likelihood(X[rows])
        assert_allclose(found - found[:, :1], (expected - expected[:, :1])[rows], atol=1e-9)
    scores = expected + np.log(model.priors_)
    assert_allclose(scores[np.arange(len(X)), model.predict(X)], scores.max(axis=1), atol=1e-9)


@pytest.mark.parametrize("bins", [3, "auto"])
@pytest.mark.parametrize(("d", "k"), [(2, 9), (3, 70), (6, 20), (6, 90), (40, 5), (600, 12)])
def test_the_labels_are_those_of_float64_with_ties_too(d, k, bins):
    X, y = blobs(12 * k, d, k)  # so few rows that many classes tie
    model = HistogramNaiveBayes(bins).fit(X, y)
    rows = with_holes(np.random.default_rng(0).normal(size=(200_000 // (d + 8), d)), 0.01)
    rows[:2, 0] = 1e300, -1e300
    with np.errstate(all="ignore"):
        assert_array_equal(model.predict(rows), best_class(model.discriminant().scores(rows)))
    rows[-1, -1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.predict(rows)


@pytest.mark.parametrize(("d", "k"), [(20, 6), (700, 60)])
def test_the_bound_holds_and_leaves_few_rows_in_doubt(d, k):
    X, y = blobs(4000, d, k)
    rule = HistogramNaiveBayes(8).fit(X[::2], y[::2]).discriminant()
    rough, bound = rule.shortcut.rough_scores(X)
    assert (np.ptp(rough - rule.scores(X), axis=0) <= 2 * bound).all()
    top = np.sort(rough, axis=0)
    assert np.mean(top[-1] - top[-2] < 2 * bound) < 0.05


@pytest.mark.parametrize("binning", ["shared", "per_class"])
@pytest.mark.parametrize(("share", "k"), [(0.05, 3), (0.05, 50), (0.6, 3)])
def test_large_sparse_tables_give_the_dense_answer(share, k, binning):
    X, y = blobs(4000, 40, k)
    X = with_holes(X * (np.random.default_rng(0).random(X.shape) < share), 0.002)
    given, model = sparse.csr_array(X), HistogramNaiveBayes(8, binning=binning)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(given, y).predict_proba(given), expected, atol=1e-9)
    assert_allclose(expected[np.arange(len(X)), model.predict(given)], expected.max(axis=1))


@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"categorical_features": [0]}], ids=repr)
def test_a_sparse_table_whose_first_rows_are_dense(options):
    shares, y = np.where(np.arange(20_000) < 5000, 0.7, 0.02)[:, None], np.arange(20_000) % 50
    X = 1.0 * (np.random.default_rng(0).random((20_000, 40)) < shares)
    model = HistogramNaiveBayes(2, **options).fit(X, y)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X), atol=1e-9)
