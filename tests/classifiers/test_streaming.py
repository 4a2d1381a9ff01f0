from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_bayesdecision import GaussianBayes, HistogramNaiveBayes, LeastSquaresLinearClassifier

from ..reference import GAUSSIAN, blobs, response, with_holes

MODELS = [
    *GAUSSIAN,
    LeastSquaresLinearClassifier(),
    LeastSquaresLinearClassifier(1.0, class_weight="balanced"),
    HistogramNaiveBayes(9, bin_range=(-4, 4)),
    HistogramNaiveBayes(9, bin_range=(-4, 4), binning="per_class"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@each_model
@pytest.mark.parametrize("n_batches", [2, 7, 151])
@pytest.mark.parametrize("by_class", [False, True])
def test_any_split_equals_one_fit(model, n_batches, by_class):
    X, y = blobs(151)
    X[:, 3], weights = 0.1, 1 + np.arange(151) % 3
    expected = response(clone(model).fit(X, y, weights), X)
    batches = np.array_split(np.argsort(-y) if by_class else np.arange(151), n_batches)
    streamed, parts = clone(model), []
    for rows in batches:
        streamed.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
        parts.append(clone(model).partial_fit(X[rows], y[rows], sample_weight=weights[rows]))
    assert_allclose(response(streamed, X), expected, atol=1e-11)
    assert_allclose(response(reduce(type(model).merge, parts), X), expected, atol=1e-11)


@pytest.mark.parametrize("model", GAUSSIAN, ids=repr)
def test_single_rows_at_a_large_offset(model):
    X, y = blobs(200)
    streamed = clone(model)
    for row, label in zip(X + 1e9, y):
        streamed.partial_fit([row], [label], classes=[0, 1, 2])
    assert_allclose(
        streamed.covariances_, clone(model).fit(X + 1e9 - 1e9, y).covariances_, atol=1e-12
    )


@pytest.mark.parametrize(
    "model", [GaussianBayes("diag"), HistogramNaiveBayes(2, bin_range=(0, 3))], ids=repr
)
def test_more_float32_rows_than_float32_can_count(model):
    X, y = np.resize(np.float32([1, 1, 2]), (2**20 - 1, 1)), np.arange(2**20 - 1) % 349_525 == 0
    model = clone(model)
    for _ in range(18):
        model.partial_fit(X, y)
    assert model.priors_[1] == pytest.approx(y.mean(), rel=1e-14)
    if isinstance(model, GaussianBayes):
        assert_allclose(model.means_[0], X[~y].mean(dtype=np.float64), rtol=1e-13)
    else:
        assert model.histograms_.sum() == 18 * len(y)


@each_model
def test_classes_without_rows(model):
    X, y = blobs()
    model = clone(model).partial_fit(X[y == 0], y[y == 0], classes=[2, 1, 0])
    with pytest.raises(ValueError, match="Too little data"):
        model.predict(X)
    model.partial_fit(X[y == 2], y[y == 2])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert set(model.predict(X)) == {0, 2}
    with pytest.raises(ValueError, match=r"\[7\] are not in classes"):
        model.partial_fit(X[:1], [7])


def test_a_stream_is_not_factored_until_it_predicts(monkeypatch):
    X, y = blobs()
    builds, build = [], GaussianBayes._build_model
    monkeypatch.setattr(GaussianBayes, "_build_model", lambda self: builds.append(1) or build(self))
    model = GaussianBayes()
    for rows in np.split(np.arange(300), 10):
        model.partial_fit(X[rows], y[rows])
    model.predict(X), model.predict_proba(X)
    assert builds == [1]


@pytest.mark.parametrize(("kind", "tolerance"), [("diag", 1e-12), ("full", 0.03), ("tied", 0.03)])
def test_streams_with_holes(kind, tolerance):
    X, y = blobs(3000)
    X, model = with_holes(X, 0.1), GaussianBayes(kind)
    for rows in np.split(np.arange(3000), 10):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.covariances_, GaussianBayes(kind).fit(X, y).covariances_, atol=tolerance)


def test_bins_and_categories_grow_with_the_stream():
    first = pd.DataFrame({"x": [0.0, 1, 2, 3], "c": list("mmnn")})
    second = pd.DataFrame({"x": [-8.0, 6.4], "c": list("az")})
    model = HistogramNaiveBayes(3).partial_fit(first, [0, 0, 1, 1]).partial_fit(second, [0, 2])
    whole = HistogramNaiveBayes(3).fit(pd.concat([first, second]), [0, 0, 1, 1, 0, 2])
    assert_array_equal(model.histograms_, whole.histograms_)
    assert model.categories_[1].tolist() == list("amnz")


def test_merge_leaves_its_inputs_and_refuses_what_does_not_match():
    X, y = blobs()
    first, second = GaussianBayes().fit(X[:150], y[:150]), GaussianBayes().fit(X[150:], y[150:] + 1)
    before = first.covariances_
    assert_array_equal(first.merge(second).classes_, [0, 1, 2, 3])
    assert_array_equal(first.covariances_, before)
    for other, cause in [
        (GaussianBayes("diag").fit(X, y), "covariance_type"),
        (GaussianBayes().fit(X[:, :2], y), "features"),
        (GaussianBayes().fit(X, y.astype(str)), "text and numbers"),
        (HistogramNaiveBayes().fit(X, y), "cannot merge"),
        (GaussianBayes(), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            first.merge(other)
    numeric, categorical = HistogramNaiveBayes(), HistogramNaiveBayes(categorical_features=[0])
    with pytest.raises(ValueError, match="categorical features differ"):
        numeric.fit(X, y).merge(categorical.fit(X, y))


@pytest.mark.parametrize("binning", ["shared", "per_class"])
def test_categories_through_many_batches_and_merges(binning):
    X, y = blobs(120)
    frame = pd.DataFrame({"x": X[:, 0], "c": X[:, 1].round().astype(str)})
    model = HistogramNaiveBayes(5, bin_range=(-4, 4), binning=binning)
    streamed, parts = clone(model), []
    for rows in np.split(np.arange(120), 6):
        streamed.partial_fit(frame.iloc[rows], y[rows])
        parts.append(clone(model).partial_fit(frame.iloc[rows], y[rows]))
    whole = clone(model).fit(frame, y)
    for combined in (streamed, reduce(HistogramNaiveBayes.merge, parts)):
        assert_array_equal(combined.histograms_, whole.histograms_)
        assert_allclose(combined.predict_proba(frame), whole.predict_proba(frame))


@pytest.mark.parametrize("model", [*MODELS, HistogramNaiveBayes()], ids=repr)
def test_an_empty_batch_changes_nothing(model):
    X, y = blobs()
    streamed = clone(model)
    for rows_so_far in (False, True):
        streamed.partial_fit(X[:0], y[:0]).partial_fit([], [])
        streamed.partial_fit(1e6 * X[:9], y[:9] + 5, sample_weight=np.zeros(9))
        if not rows_so_far:
            assert vars(streamed) == vars(clone(model))
            streamed.partial_fit(X, y)
    assert_array_equal(response(streamed, X), response(clone(model).partial_fit(X, y), X))


def test_an_empty_first_batch_may_declare_the_classes():
    X, y = blobs()
    model = GaussianBayes().partial_fit(X[:0], y[:0], classes=range(4)).partial_fit(X, y)
    assert_array_equal(model.classes_, range(4))
