import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import RidgeClassifier

from sklearn_bayesdecision import LeastSquaresLinearClassifier
from sklearn_bayesdecision._linear import sparse_least_squares
from sklearn_bayesdecision._linear.sparse_statistics import SparseStatistics

from ..reference import working_megabytes


def word_counts(n_rows=150, n_words=2500, n_classes=3):
    """Dense counts whose columns run from common to absent, as words do."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    rates = rng.gamma(2, 4, (n_classes, n_words)) / np.arange(1, n_words + 1)
    return rng.poisson(rates[y]).astype(float), y


def assert_same_as_dense(X, y, weights=None, **options):
    ours = LeastSquaresLinearClassifier(**options).fit(sparse.csr_array(X), y, weights)
    dense = LeastSquaresLinearClassifier(**options).fit(X, y, weights)
    assert isinstance(ours._statistics, SparseStatistics)
    assert_allclose(ours.coef_, dense.coef_, atol=1e-9 * abs(dense.coef_).max())
    assert_allclose(ours.decision_function(X), dense.decision_function(X), atol=1e-8)


@pytest.fixture
def stays_sparse(monkeypatch):
    monkeypatch.delattr(SparseStatistics, "moments")


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("alpha", [0.0, 0.01, 30.0])
@pytest.mark.parametrize(
    "options",
    [{}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 5}}],
)
def test_equals_the_dense_fit(n_classes, alpha, options):
    X, y = word_counts(n_classes=n_classes)
    weights = np.random.default_rng(1).integers(4, size=len(y))
    assert_same_as_dense(X, y, weights, alpha=alpha, **options)


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_repeated_and_empty_rows_and_columns_far_from_zero(alpha):
    X, y = word_counts()
    X[:10], X[20:25] = X[10:20], 0
    X[:, 0] += 1e6
    X[:, 1] = 0.1
    assert_same_as_dense(X, y, alpha=alpha)
    assert_same_as_dense(X, y, alpha=alpha, class_weight={1: 0})


def short_texts(n_rows, n_words, n_classes, per_row=12):
    """Rows of length 1, so that conjugate gradients converge in few steps."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    X = np.zeros((n_rows, n_words))
    words = (rng.geometric(5 / n_words, (n_rows, per_row)) + 7 * y[:, None]) % n_words
    X[np.arange(n_rows)[:, None], words] = per_row**-0.5
    X[:, 0] = 1000 + 0.1 * rng.random(n_rows)
    return X, y


@pytest.mark.usefixtures("stays_sparse")
@pytest.mark.parametrize("shape", [(1200, 1800, 3), (1600, 1300, 14), (3000, 1200, 2, 130)])
def test_conjugate_gradients_equal_the_dense_fit(shape, monkeypatch):
    monkeypatch.delattr(sparse_least_squares, "_by_products")
    X, y = short_texts(*shape)
    assert_same_as_dense(X, y, np.random.default_rng(1).uniform(0.5, 2, len(y)), alpha=10.0)
    assert_same_as_dense(X, y, alpha=10.0, class_weight={1: 0})


@pytest.mark.parametrize("shape", [(1000, 1100, 2), (1100, 1000, 2)])
def test_conjugate_gradients_that_lag_give_way_to_a_factorisation(shape):
    assert_same_as_dense(*short_texts(*shape), alpha=1e-4)


def test_ill_conditioned_rows_take_the_careful_way():
    X, y = word_counts()
    assert_same_as_dense(X * np.where(np.arange(2500) == 3, 1e8, 1), y, alpha=1.0)
    near_copies = X[:3][y] * (1 + 1e-7 * np.random.default_rng(0).normal(size=X.shape))
    assert_same_as_dense(near_copies, y)


def test_agrees_with_ridge_whatever_the_form_and_leaves_the_matrix_alone():
    X, y = word_counts()
    matrix = sparse.csr_array(X.astype(np.int16))
    halves = matrix.data // 2
    twice = np.c_[halves, matrix.data - halves].ravel(), matrix.indices.repeat(2), 2 * matrix.indptr
    repeated = sparse.csr_array(twice, X.shape)
    for form in (matrix.tocoo(), repeated):
        model = LeastSquaresLinearClassifier(2.0).fit(form, y)
        assert_allclose(model.coef_, RidgeClassifier(2.0).fit(X, y).coef_, atol=1e-10)
    assert_array_equal(repeated.data, np.c_[halves, matrix.data - halves].ravel())


def test_streams_merges_and_pickles():
    X, y = word_counts(300, n_classes=4)
    first = (np.arange(300) < 200) & (y != 1)
    parts = [(sparse.csr_array(X[rows]), y[rows]) for rows in (first, ~first)]
    one, other = (LeastSquaresLinearClassifier(1.0).fit(*part) for part in parts)
    one = pickle.loads(pickle.dumps(one))
    assert isinstance(one._statistics, SparseStatistics)
    expected = LeastSquaresLinearClassifier(1.0).fit(X, y).coef_
    for model in (one.merge(other), other.merge(one), one.partial_fit(*parts[1])):
        assert_allclose(model.coef_, expected, atol=1e-10)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(value, message):
    X, y = word_counts()
    X[3, 700] = value
    with pytest.raises(ValueError, match=message):
        LeastSquaresLinearClassifier().fit(sparse.csr_array(X), y)


def test_tiny_weights_do_not_stop_conjugate_gradients():
    X, y = short_texts(900, 1300, 2)
    assert_same_as_dense(X, y, np.full(900, 1e-170), alpha=1.0)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_empty_columns_cost_little_even_the_careful_way(alpha):
    X, y = word_counts()
    X[:, 3] *= 1e8
    hashed = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 2**18))])
    model = LeastSquaresLinearClassifier(alpha)
    assert working_megabytes(lambda: model.fit(hashed, y)) < 40
    expected = LeastSquaresLinearClassifier(alpha).fit(X, y).coef_
    assert_allclose(model.coef_, np.pad(expected, [(0, 0), (0, 2**18)]), atol=1e-8)


def test_memory_follows_the_stored_values():
    rng = np.random.default_rng(0)
    places = np.arange(500).repeat(40), rng.integers(100_000, size=20_000)
    X = sparse.csr_array((np.ones(20_000), places), (500, 100_000))  # 400 MB if dense
    model = LeastSquaresLinearClassifier(1.0)
    assert working_megabytes(lambda: model.fit(X, np.arange(500) % 2)) < 30
