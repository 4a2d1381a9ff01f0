import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

from sklearn_bayesdecision import HistogramNaiveBayes

from ..reference import blobs, with_holes

each_layout = pytest.mark.parametrize("binning", ["shared", "per_class"])


@pytest.mark.parametrize("shape", [(300, 4, 3), (60_000, 5, 2), (5000, 150, 4)])
def test_agrees_with_binned_categorical_naive_bayes(shape):
    X, y = blobs(*shape)
    bins = KBinsDiscretizer(7, encode="ordinal", strategy="uniform")
    peer = make_pipeline(bins, CategoricalNB(alpha=0.5)).fit(X, y)
    ours = HistogramNaiveBayes(7, alpha=0.5).fit(X, y)
    assert_allclose(ours.predict_proba(1.5 * X), peer.predict_proba(1.5 * X), atol=1e-10)


def test_per_class_bins_are_densities_with_a_common_floor():
    X, y = blobs(200, 1, 2)
    X[y == 0] /= 50
    model = HistogramNaiveBayes(6, binning="per_class").fit(X, y)
    floors = []
    for k in (0, 1):
        counts, edges = np.histogram(X[y == k], 6)
        mass = 106 * (edges[1] - edges[0])
        inside = (edges[:-1, None] + edges[1:, None]) / 2
        assert_allclose(np.exp(model.class_log_likelihood(inside)[:, k]), (counts + 1) / mass)
        assert_allclose(
            np.exp(model.class_log_likelihood(edges[[0, -1], None])[:, k]),
            (counts[[0, -1]] + 1) / mass,
        )
        floors.append(1 / mass)
    assert_allclose(np.exp(model.class_log_likelihood([[1e3]])), min(floors))


@pytest.mark.parametrize("options", [{}, {"bins": 10}, {"binning": "per_class"}])
@pytest.mark.parametrize("n_zeros", [0, 200])
def test_the_bulk_is_resolved_beside_an_outlier_or_a_spike(options, n_zeros):
    bulk = np.r_[np.linspace(0.9, 0.97, 15), np.linspace(1.03, 1.1, 15)] - 0.8 * bool(n_zeros)
    X = np.r_[bulk, 1e15, np.zeros(n_zeros)][:, None]
    y = np.r_[np.repeat([0, 1], 15), 1, np.arange(n_zeros) % 2]
    model = HistogramNaiveBayes(**options).fit(X, y)
    assert model.histograms_.shape[2] <= 512
    assert model.score(X[:30], y[:30]) > 0.9


def test_small_far_classes_stay_apart():
    y = np.repeat([0, 1, 2], [900, 50, 50])
    X = np.random.default_rng(0).normal(15 * y)[:, None]
    assert_array_equal(HistogramNaiveBayes().fit(X, y).predict([[0], [15], [30]]), [0, 1, 2])


@each_layout
def test_categories_agree_with_scikit_learn(binning):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 500)
    X = rng.binomial([3, 5], (y[:, None] + 1) / 4)
    ours = HistogramNaiveBayes(categorical_features="all", binning=binning).fit(10 * X - 7, y)
    assert_allclose(
        ours.predict_log_proba(10 * X - 7), CategoricalNB().fit(X, y).predict_log_proba(X)
    )
    assert_allclose(ours.predict_proba([[99, 0.5]])[0], ours.priors_)


def _mixed():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200)
    colour = np.array(["red", "green", "blue", None])[rng.binomial(3, 0.3 + 0.4 * y)]
    columns = {
        "size": rng.normal(y),
        "colour": colour.tolist(),
        "flag": rng.random(200) < 0.3 + 0.4 * y,
    }
    return columns, y


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda c: pd.DataFrame(c).astype({"colour": "category"}),
        lambda c: pd.DataFrame(c).astype(object),
        lambda c: pd.DataFrame(c).convert_dtypes(),
        lambda c: pd.DataFrame(c).convert_dtypes(dtype_backend="pyarrow"),
        lambda c: pl.DataFrame(c).cast({"colour": pl.Categorical}),
    ],
)
def test_text_beside_numbers(make):
    columns, y = _mixed()
    codes = [{"blue": 0, "green": 1, "red": 2, None: np.nan}[c] for c in columns["colour"]]
    numbers = np.c_[columns["size"], codes, columns["flag"]]
    expected = (
        HistogramNaiveBayes(categorical_features=[1, -1]).fit(numbers, y).predict_proba(numbers)
    )
    model = HistogramNaiveBayes().fit(make(columns), y)
    assert_allclose(model.predict_proba(make(columns)), expected)
    assert model.categories_[0] is None
    assert model.categories_[1].tolist() == ["blue", "green", "red"]
    unseen, missing = ({**columns, "colour": [value] * 199 + ["red"]} for value in ("pink", None))
    with pytest.warns(UserWarning, match="'colour' .* unseen .* 'pink'"):
        assert_allclose(model.predict_proba(make(unseen)), model.predict_proba(make(missing)))


def test_categorical_features_by_name_index_or_mask():
    columns, y = _mixed()
    frame = pd.DataFrame(columns)
    expected = HistogramNaiveBayes().fit(frame, y).predict_proba(frame)
    for features in (["flag", "colour"], [1, 2], [False, True, True], ["flag"], []):
        model = HistogramNaiveBayes(categorical_features=features).fit(frame, y)
        assert_allclose(model.predict_proba(frame), expected)
    for features, cause in [(["nope"], "nope"), ([3], "indices"), ([True], "mask")]:
        with pytest.raises(ValueError, match=cause):
            HistogramNaiveBayes(categorical_features=features).fit(frame, y)


@each_layout
def test_without_smoothing_an_impossible_row_gets_the_priors(binning):
    model = HistogramNaiveBayes(2, alpha=0, binning=binning).fit(
        [[0, 0], [0, 0], [1, 1]], [0, 0, 1]
    )
    assert_allclose(model.predict_proba([[0, 1], [1, 1]]), [[2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize(("alpha", "least", "most"), [(1, 5, 8), (0, 21, 32)])
def test_digits_three_against_nine(alpha, least, most):
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        X[np.isin(y, [3, 9])], y[np.isin(y, [3, 9])], test_size=0.4, random_state=0
    )
    model = HistogramNaiveBayes(8, binning="per_class", alpha=alpha).fit(X, y)
    assert least <= (model.predict(X_test) != y_test).sum() <= most


@pytest.mark.parametrize("bins", ["auto", 10])
@pytest.mark.parametrize("gap", [200, -1e6])
def test_two_classes_beyond_the_bulk_do_not_share_a_bin(bins, gap):
    y = np.repeat([0, 1, 2], [1600, 200, 200])
    X = np.random.default_rng(0).normal(gap * y)[:, None]
    assert HistogramNaiveBayes(bins).fit(X, y).score(X, y) > 0.99


def test_a_column_is_undecided_until_it_shows_a_value():
    empty, text = (pd.DataFrame({"s": values}) for values in ([None, None], ["1", "2"]))
    model = HistogramNaiveBayes().partial_fit(empty, [0, 1]).partial_fit(text, [0, 1])
    assert model.categories_[0].tolist() == ["1", "2"]
    assert_array_equal(model.predict(text), [0, 1])


each_option = pytest.mark.parametrize(
    "model",
    [
        HistogramNaiveBayes(),
        HistogramNaiveBayes(6, alpha=0),
        HistogramNaiveBayes(binning="per_class"),
        HistogramNaiveBayes(4, binning="per_class", alpha=0),
        HistogramNaiveBayes(bin_range=(-3, 3), categorical_features=[0, 2]),
    ],
    ids=repr,
)


@each_option
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_answer(model, form):
    X, y = blobs(200, 70)
    X, weights = with_holes(X.round(1) * (X > 0.5), 0.01), np.arange(200) % 5 / 7
    X[:, 3], X[:, 4] = 0, X[:, 4] - 9
    dense, fitted = (clone(model).fit(rows, y, weights) for rows in (X, form(X)))
    assert_allclose(fitted.predict_proba(form(X)), dense.predict_proba(X), atol=1e-12)
    assert_allclose(fitted.class_log_likelihood(form(X)), dense.class_log_likelihood(X))
    assert_allclose(fitted.explain(form(X)), dense.explain(X), atol=1e-12)


def test_values_stored_twice_are_added():
    X = sparse.csr_array(([1.0, 2, 3, 1, 1], [0, 0, 0, 0, 1], [0, 2, 3, 4, 5]))
    found = HistogramNaiveBayes().fit(X, [0, 0, 1, 1]).predict_proba(X)
    assert X.nnz == 5
    assert_allclose(
        found, HistogramNaiveBayes().fit(X.toarray(), [0, 0, 1, 1]).predict_proba(X.toarray())
    )


def test_sparse_chunks_of_a_dask_array():
    X, y = blobs()
    X *= X > 0.5
    lazy = da.from_array(X, chunks=(100, -1)).map_blocks(sparse.csr_array)
    found = HistogramNaiveBayes().fit(lazy, y).predict_proba(lazy).compute()
    assert_allclose(found, HistogramNaiveBayes().fit(X, y).predict_proba(X))


def test_sparse_rows_are_never_all_dense():
    rng, n_rows = np.random.default_rng(0), 60_000
    y = np.arange(n_rows) % 2
    words = 2 * rng.integers(0, 200, n_rows) + y
    X = sparse.csr_array((rng.geometric(0.5, n_rows), (np.arange(n_rows), words)))
    tracemalloc.start()
    score = HistogramNaiveBayes().fit(X, y).score(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert score == 1
    assert peak < 8 * n_rows * 400 / 3


@each_option
def test_evidence_adds_up_to_the_posterior(model):
    X, y = blobs(120)
    model = clone(model).fit(X.round(1), y)
    rows = with_holes(np.r_[X[:40], 2 * X[:20]].round(1), 0.2)
    evidence = model.explain(rows)
    scores = evidence.sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows), atol=1e-12)
    assert not evidence.swapaxes(1, 2)[np.isnan(rows)].any()


@each_option
def test_a_saved_model_is_not_estimated_again(model, monkeypatch):
    X, y = blobs()
    model = clone(model).partial_fit(X[:99], y[:99]).partial_fit(X[99:], y[99:])
    saved, expected, counts = pickle.dumps(model), model.predict_proba(X), model.histograms_
    for constant in ("layout._BINS_PER_CUBE_ROOT", "layout._LEAST_REACH", "smoothing._BANDWIDTH"):
        monkeypatch.setattr(f"sklearn_bayesdecision._histogram.{constant}", 0.5)
    assert_array_equal(pickle.loads(saved).predict_proba(X), expected)
    assert_array_equal(pickle.loads(saved).histograms_, counts)


@pytest.mark.parametrize(
    ("trained", "used"),
    [
        (["10", "20", "?"], [10, 20]),
        (["10", "20", "?"], [10.0, 20.0]),
        ([10, 20, 30], ["10", "20.0"]),
        ([0.1, 0.2, 0.3], np.float32([0.1, 0.2])),
        (np.float32([0.1, 0.2, 0.3]), [0.1, 0.2]),
        (np.float32([0.1, 0.2, 0.3]), ["0.1", "0.2"]),
        ([False, True, None], ["False", "true"]),
        ([b"a", b"b", b"c"], ["a", "b"]),
        (["1", "2", "01"], [1, 2]),
        (pd.to_datetime(["2020-01-01", "2020-01-02", "2021-01-01"]), ["2020-01-01", "2020-01-02"]),
    ],
)
def test_categories_match_however_they_are_read(trained, used):
    first, second = pd.DataFrame({"code": trained}), pd.DataFrame({"code": used})
    model = HistogramNaiveBayes(categorical_features=["code"]).fit(first, [0, 1, 0])
    assert_array_equal(model.predict_proba(second), model.predict_proba(first[:2]))
    known = model.categories_[0].tolist()
    assert model.partial_fit(second, [0, 1]).categories_[0].tolist() == known


@pytest.mark.parametrize(
    ("known", "other"), [("1", "01"), (2**24, 2**24 + 1), ("16777216", 2**24 + 1)]
)
def test_different_categories_do_not_match(known, other):
    model = HistogramNaiveBayes(categorical_features="all").fit([[known], ["x"]], [0, 1])
    assert_allclose(model.predict_proba([[other]]), 0.5)


@pytest.mark.filterwarnings("error")
def test_new_ids_are_no_cause_for_a_warning():
    ids = pd.DataFrame({"id": [f"row {i}" for i in range(200)]})
    model = HistogramNaiveBayes().fit(ids[:100], np.arange(100) % 2)
    assert_allclose(model.predict_proba(ids[100:]), 0.5)


@pytest.mark.parametrize("share_of_zeros", [0.5, 0.73, 0.9, 0.99])
@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("n_features", [1, 2])
def test_equal_bins_span_the_values_beside_a_common_zero(share_of_zeros, is_signed, n_features):
    rng = np.random.default_rng(0)
    y, X = rng.integers(2, size=30_000), rng.random((30_000, n_features))
    values = rng.normal(3 * y) if is_signed else rng.gamma(1 + 4 * y)
    X[:, 0] = values * (rng.random(len(y)) > share_of_zeros)
    X[:5, 0] = 1e6
    streamed = HistogramNaiveBayes(16).partial_fit(X[:9000], y[:9000])
    for model in (HistogramNaiveBayes(16).fit(X, y), streamed.partial_fit(X[9000:], y[9000:])):
        low, high = model.bin_edges_[0, 0, [0, -1]]
        assert np.mean((low <= values) & (values <= high)) > 0.95
        assert high < 100
