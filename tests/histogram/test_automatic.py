"""Automatic bins and smoothing: on hard shapes, under repeats, in streams and on Dask."""

import pickle
from functools import reduce

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from sklearn_bayesdecision import HistogramNaiveBayes

from ..reference import blobs, with_holes
from ..test_pickles import saved_states

ADAPTIVE = [
    HistogramNaiveBayes(),
    HistogramNaiveBayes(10),
    HistogramNaiveBayes(binning="per_class"),
    HistogramNaiveBayes(8, binning="per_class"),
]
each_adaptive = pytest.mark.parametrize("model", ADAPTIVE, ids=repr)
each_layout = pytest.mark.parametrize("binning", ["shared", "per_class"])


def shifted(sizes, n_features, shift, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(shift * y[:, None], size=(len(y), n_features)), y


def test_a_rare_class_is_ranked_well():
    model = HistogramNaiveBayes().fit(*shifted([20_000, 200], 20, 0.5))
    X, y = shifted([2000, 2000], 20, 0.5, seed=1)
    assert roc_auc_score(y, model.decision_function(X)) > 0.93
    assert model.n_bins_.max() < 40


def test_a_rare_class_is_found_on_skewed_columns():
    y = (np.arange(20_000) % 100 == 0) * 1
    X = np.random.default_rng(0).lognormal(size=(20_000, 10))
    X[y == 1, :5] += 2
    model = HistogramNaiveBayes().fit(X[:10_000], y[:10_000])
    assert recall_score(y[10_000:], model.predict(X[10_000:])) > 0.85


@pytest.mark.parametrize("spread", [0.0, 0.01, 0.1])
def test_smoothing_spares_a_rare_class_that_is_narrow(spread):
    def data(seed):
        X, y = shifted([4950, 50], 3, 0, seed)
        X[y == 1] = 1 + spread * X[y == 1]
        return X, y

    X, y = data(1)
    assert recall_score(y, HistogramNaiveBayes().fit(*data(0)).predict(X)) > 0.75


@pytest.mark.parametrize("n_values", [8, 14, 30])
def test_a_count_whose_values_each_have_one_class(n_values):
    X = np.random.default_rng(0).integers(0, n_values, (20_000, 1))
    model = HistogramNaiveBayes().fit(X, X[:, 0] % 2)
    assert (model.n_bins_ == n_values).all()
    assert log_loss(X[:, 0] % 2, model.predict_proba(X)) < 0.01


@pytest.mark.parametrize("warp", [np.exp, lambda x: -np.exp(-2 * x), lambda x: np.sinh(x - 4)])
def test_a_skewed_column(warp):
    (X, y), (X_test, y_test) = shifted([2000] * 5, 1, 2), shifted([2000] * 5, 1, 2, seed=1)
    assert HistogramNaiveBayes().fit(warp(X), y).score(warp(X_test), y_test) > 0.73


@each_layout
def test_a_count_has_no_more_bins_than_values(binning):
    y = np.arange(100_000) % 2
    X = np.random.default_rng(0).poisson(2 + y[:, None]).clip(0, 9)
    model = HistogramNaiveBayes(binning=binning).fit(X, y)
    assert 7 <= model.n_bins_.max() <= 10
    assert_allclose(model.bin_edges_[0, 0, :4], [-0.5, 0.5, 1.5, 2.5], atol=1e-5)
    # Such rows repeat by chance, so all of them are evidence.
    assert_allclose(model.predict_proba([[0]])[0, 1], y[X[:, 0] == 0].mean(), atol=1e-3)


@pytest.mark.parametrize("n_values", [2, 20, 200])
def test_rows_that_repeat_by_chance_are_all_evidence(n_values):
    rng = np.random.default_rng(0)
    X = rng.integers(0, n_values, (50_000, 1))
    y = (X[:, 0] < n_values / 2) ^ (rng.random(len(X)) < 0.02 * (n_values > 2))
    assert HistogramNaiveBayes().fit(X, y).predict_proba([[0]])[0, 1] > 0.96


@each_layout
def test_the_attributes_describe_the_densities(binning):
    X, y = blobs(1001, 1)
    X = np.exp(X / 2)
    model = HistogramNaiveBayes(binning=binning).fit(X, y)
    for k, n_bins in enumerate(model.n_bins_[:, 0]):
        edges = model.bin_edges_[k, 0, : n_bins + 1]
        counts = np.bincount(edges[1:-1].searchsorted(X[y == k, 0]), minlength=n_bins)
        assert_array_equal(model.histograms_[k, 0, :n_bins], counts)
        assert_allclose(model.binning_[k, 0], [edges[0], np.diff(edges).mean()])
        density = np.exp(model.class_log_likelihood((edges[1:, None] + edges[:-1, None]) / 2))
        assert density[:, k] @ np.diff(edges) == pytest.approx(1)


def test_many_categories_do_not_swamp_a_rare_class():
    rng = np.random.default_rng(0)
    y = (rng.random(8000) < 0.03) * 1
    X = pd.DataFrame(rng.integers(0, 500, (8000, 4))).astype(str)
    proba = HistogramNaiveBayes().fit(X[:4000], y[:4000]).predict_proba(X[4000:])
    assert log_loss(y[4000:], proba) < 1.05 * log_loss(y[4000:], np.full(4000, y.mean()))


@each_layout
@pytest.mark.parametrize("n_common", [300, 12_000])
def test_weights_and_repeats_add_no_evidence(binning, n_common):
    X, y = shifted([n_common, 15], 3, 1)
    X = pd.DataFrame(X).assign(text=(X[:, 0] > 1).astype(str)).rename(columns=str)
    model = HistogramNaiveBayes(binning=binning, priors="uniform")
    expected, rows = clone(model).fit(X, y).predict_proba(X), np.arange(len(y)).repeat(2 + 30 * y)
    for other in (clone(model).fit(X.iloc[rows], y[rows]), clone(model).fit(X, y, 1e3 + 1e5 * y)):
        assert_allclose(other.predict_proba(X), expected, atol=1e-9)


@each_adaptive
def test_dask_equals_one_fit_beyond_the_size_of_the_sample(model):
    X, y = shifted([9000, 5000, 40], 3, 1)
    X = with_holes(np.c_[X[:, 0], np.exp(2 * X[:, 1]), X[:, 2].round().clip(2)], 0.05)
    order = np.random.default_rng(0).permutation(len(y))
    lazy = clone(model).fit(da.from_array(X[order], chunks=(5000, -1)), y[order])
    assert_allclose(lazy.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-12)


@each_adaptive
@pytest.mark.parametrize("sort", ["shuffled", "by class", "by value"])
def test_streams_and_merges_are_as_accurate_as_one_fit(model, sort):
    (X, y), test = shifted([6000] * 3, 2, 1.5), shifted([3000] * 3, 2, 1.5, seed=1)
    keys = {"shuffled": np.random.default_rng(0).random(len(y)), "by class": y, "by value": X[:, 0]}
    order, streamed = keys[sort].argsort(), clone(model)
    for rows in np.split(order, [1, 2, 10, 500, *range(3000, 18_000, 2500)]):
        streamed.partial_fit(X[rows], y[rows])
    parts = [clone(model).partial_fit(X[rows], y[rows]) for rows in np.split(order, 6)]
    whole = clone(model).fit(X, y).score(*test)
    for combined in (streamed, reduce(HistogramNaiveBayes.merge, parts)):
        assert combined.score(*test) > whole - 0.01
        assert_allclose(combined.histograms_.sum(axis=2), 6000)


@each_adaptive
def test_a_stream_of_few_values_equals_one_fit(model):
    X, y = blobs(90)
    X, streamed = with_holes((1.1 * X).round(), 0.1), clone(model)
    for rows in np.split(np.argsort(X[:, 0]), [1, 5, 40]):
        streamed.partial_fit(X[rows], y[rows])
    assert_allclose(streamed.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-9)


@each_adaptive
def test_classes_that_are_outliers_in_their_shard_stay_apart(model):
    X, y = shifted([500] * 4, 1, 1)
    X += np.array([0, 30, 60, 90])[y, None]
    shards = np.r_[0:500, 500:550, 1500:1550], np.r_[550:1500, 1550:2000]
    first, second = (clone(model).fit(X[rows], y[rows]) for rows in shards)
    merged, whole = first.merge(second), clone(model).fit(X, y)
    assert log_loss(y, merged.predict_proba(X)) < log_loss(y, whole.predict_proba(X)) + 0.01


def test_a_column_of_mostly_zeros_keeps_its_range_in_a_merge():
    X, y = shifted([600, 600], 1, 0)
    X = (X + y[:, None] / 3 > 1) * (1.0 + y[:, None])
    first, second = (HistogramNaiveBayes(4).fit(X[start::2], y[start::2]) for start in (0, 1))
    assert_allclose(first.merge(second).histograms_, HistogramNaiveBayes(4).fit(X, y).histograms_)


def test_a_column_that_was_constant_is_not_lost():
    X, y = shifted([9000, 200], 2, 0)
    X[:, 1], y[:60] = y, 1
    model = HistogramNaiveBayes().partial_fit(X[:5000], y[:5000]).partial_fit(X[5000:], y[5000:])
    assert_array_equal(model.predict([[0, 0], [0, 1]]), [0, 1])


def test_released_pickles_take_more_rows():
    for _, saved, X, _ in saved_states(1):
        model = pickle.loads(saved) if b"Histogram" in saved else None
        if isinstance(model, HistogramNaiveBayes) and X is not None and X.dtype != object:
            before = model.histograms_.sum()
            twice = model.merge(pickle.loads(saved))
            assert_allclose(twice.histograms_, 2 * model.histograms_)
            model.partial_fit(X, np.resize(model.classes_[:2], len(X)))
            assert model.histograms_.sum() == pytest.approx(before + np.isfinite(X).sum())
            assert np.isfinite(model.predict_proba(X)).all()
