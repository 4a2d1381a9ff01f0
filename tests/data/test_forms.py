"""Data as users hold it gives the same answer as a clean array, or an error with the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import get_tags

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._data.factorize import factorize

from ..reference import CLASSIFIERS, blobs

ESTIMATORS = [
    *CLASSIFIERS,
    bd.ROCTransformer(),
    bd.ZigZagDCT((2, 2)),
    bd.DominantCoefficient(),
    bd.PatchExtractor((1, 2), image_shape=(2, 2)),
    bd.GradientDescentRegressor(),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
DTYPES = [*"bBhHiIlLefg", ">f8", object]


def result(estimator, X, y):
    model = clone(estimator).fit(X, y)
    method = next(
        name
        for name in ("predict_proba", "decision_function", "transform", "predict")
        if hasattr(model, name)
    )
    return getattr(model, method)(X)


def forms(X, folder):
    frame = pd.DataFrame(X, columns=list("abcd"))
    np.save(folder / "X.npy", X)
    yield from (X.tolist(), np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X[::-1].copy()[::-1])
    yield from (np.load(folder / "X.npy", mmap_mode="r"), frame, frame.convert_dtypes())
    yield from (
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"a": "uint8", "b": "float32"}),
    )
    yield from (
        pl.from_pandas(frame),
        pl.from_pandas(frame).cast({"a": pl.Int8, "b": pl.Decimal(9, 2)}),
    )
    yield from (X.astype(dtype) for dtype in DTYPES)


@each_estimator
def test_every_form_of_table(estimator, tmp_path):
    X, y = blobs(120)
    X = (15 * X + 60).round().clip(0, 127)
    original, expected = X.copy(), result(estimator, X, y)
    assert_array_equal(X, original)
    for form in forms(X, tmp_path):
        assert_allclose(result(estimator, form, y), expected, atol=1e-9)


@pytest.mark.parametrize(
    "estimator", [e for e in ESTIMATORS if not isinstance(e, bd.HistogramNaiveBayes)], ids=repr
)
def test_booleans_are_numbers(estimator):
    X, y = blobs(120)
    assert_allclose(result(estimator, X > 0, y), result(estimator, 1.0 * (X > 0), y), atol=1e-9)


@each_estimator
def test_bad_tables_are_refused_with_the_cause(estimator):
    X, y = blobs(60)
    model, infinite = clone(estimator).fit(X, y), X.copy()
    infinite[31, 2] = -np.inf
    use = model.predict if hasattr(model, "predict") else model.transform
    dated = pd.DataFrame(X).assign(when=pd.Timestamp(0)).iloc[:, 1:].rename(columns=str)
    for bad, cause in [
        (infinite, "infinity"),
        (X[0], "Reshape"),
        (X[:0], "0 sample"),
        (X + 1j, "Complex"),
        (np.full((60, 4), "a"), "real numbers"),
    ]:
        with pytest.raises(ValueError, match=cause):
            use(bad)
    with pytest.raises(ValueError, match="'when'"):
        clone(estimator).fit(dated, y).transform(dated)
    with pytest.raises(ValueError, match="3 features"):
        use(X[:, :3])
    if not get_tags(model).input_tags.sparse:
        with pytest.raises(TypeError, match=r"[Ss]parse"):
            use(sparse.csr_array(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda y: y.tolist(),
        lambda y: y * 10**12 - 5,
        lambda y: y.astype(np.float32),
        lambda y: y.astype(object),
        lambda y: y.astype(str),
        lambda y: y.astype(str).tolist(),
        lambda y: y.astype("S"),
        lambda y: y.astype("M8[D]"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y.astype(str), dtype="string"),
        lambda y: pd.Series(pd.Categorical(y, categories=[9, 2, 1, 0])),
        lambda y: pl.Series(y.astype(str)),
    ],
)
def test_every_form_of_labels(make):
    X, y = blobs()
    predicted = bd.GaussianBayes().fit(X, y).predict(X)
    assert (
        bd.GaussianBayes().fit(X, make(y)).predict(X).tolist()
        == np.asarray(make(predicted)).tolist()
    )


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([1, 1, 1], "one class"),
        (["a", "b", None], "missing"),
        (["a", "b", np.nan], "missing"),
        ([0, 1, np.nan], "NaN"),
        ([0, 1, 0.5], "continuous"),
        (["a", 1, 2], "mixes"),
        ([1, "a", 2], "mixes"),
        ([[0, 1]] * 3, "1d array"),
    ],
)
def test_bad_labels(labels, cause):
    with pytest.raises(ValueError, match=cause):
        bd.GaussianBayes().fit([[0], [1], [2]], labels)


@given(
    arrays.arrays(
        st.sampled_from(["i1", "u1", "i8", "u8", "f2", "f8", "?", "U2", ">i4"]), st.integers(1, 30)
    ),
    st.sampled_from([1, 400]),
)
def test_factorize_is_unique_without_the_order(values, repeats):
    values = np.concatenate([values[:1].repeat(repeats * 30), values])
    distinct, codes = factorize(values)
    assert_array_equal(distinct[codes], values)
    assert len(distinct) == len(np.unique(values))


@pytest.mark.parametrize("offset", [0, 2**70])
def test_integers_of_128_bits(offset):
    X, y = blobs(120)
    X = (15 * X).round()
    wide = pl.DataFrame(X.astype(int)).cast(pl.Int128)
    labels = pl.Series([offset + label for label in y.tolist()], dtype=pl.Int128)
    mixed = wide.cast({"column_0": pl.Int64, "column_1": pl.Float32})
    for estimator in (bd.GaussianBayes(), bd.HistogramNaiveBayes()):
        expected = clone(estimator).fit(X, y).predict(X).tolist()
        for frame in (wide, mixed):
            found = clone(estimator).fit(frame, labels).predict(frame).tolist()
            assert found == [offset + label for label in expected]


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="numpy 2 added StringDType")
def test_numpy_strings():
    text = np.dtypes.StringDType(na_object=None)
    X, y = np.array([["a"], ["b"], [None], ["b"]], text), np.array(["u", "v", "v", "v"], text)
    model = bd.HistogramNaiveBayes(categorical_features="all").fit(X, y)
    assert model.categories_[0].tolist() == ["a", "b"]
    assert model.predict(X[1:]).tolist() == ["v"] * 3
    assert model.partial_fit(X, y, classes=y).classes_.tolist() == ["u", "v"]


@pytest.mark.parametrize(
    "priors",
    [
        pd.Series([0.8, 0.2], index=pd.RangeIndex(1, -1, -1)),
        pd.Series([1, 1, 0, 1, 1], dtype="category").value_counts(normalize=True),
        pd.DataFrame({"y": [1, 1, 0, 1, 1]}).value_counts(normalize=True),
        pd.DataFrame({"share": [0.8, 0.2]}, index=[1, 0]),
        pd.DataFrame([{1: 0.8, 0: 0.2}]),
        pl.Series([1, 1, 0, 1, 1]).value_counts(sort=True, normalize=True),
    ],
)
def test_priors_with_labels_go_by_label(priors):
    X, y = blobs(k=2)
    assert_allclose(bd.GaussianBayes(priors=priors).fit(X, y).priors_, [0.2, 0.8])
    with pytest.raises(ValueError, match="by label"):
        bd.GaussianBayes(priors=priors).fit(X, y + 1)


def test_128_bit_integers_in_curves_and_costs():
    labels, scores, weights = np.random.default_rng(0).integers([0, 0, 1], [2, 9, 4], (50, 3)).T
    wide = [pl.Series(values, dtype=pl.Int128) for values in (labels, scores, weights)]
    expected = roc_auc_score(labels, scores, sample_weight=weights)
    assert bd.roc_sweep(*wide[:2], sample_weight=wide[2]).auc == pytest.approx(expected)
    assert bd.multiclass_auc(*wide[:2], sample_weight=wide[2]) == pytest.approx(expected)
    assert bd.compare_auc(*wide) == bd.compare_auc(labels, scores, weights)
    decisions = bd.bayes_decision(np.tile([0.7, 0.3], (50, 1)), costs={(1, 0): wide[1]})
    assert_array_equal(decisions, scores > 2)


@pytest.mark.parametrize("form", [np.int8, np.bool_, np.float64, list, lambda y: y.astype(str)])
def test_score_is_the_accuracy(form):
    X, y = blobs(k=2)
    model = bd.GaussianBayes().fit(X, form(y))
    for weights in (None, np.arange(len(y))):
        expected = np.average(model.predict(X) == form(y), weights=weights)
        assert model.score(X, form(y), weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.score(X, form(y[1:]))
