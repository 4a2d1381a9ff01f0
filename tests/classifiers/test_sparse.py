import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import sklearn_bayesdecision as bd

from ..reference import CLASSIFIERS, GAUSSIAN, blobs, response, with_holes, working_megabytes

STREAMING = [*GAUSSIAN, bd.LeastSquaresLinearClassifier()]


def thinned(n, d, share, seed=0):
    X, y = blobs(n, d, seed=seed)
    return X * (np.random.default_rng(seed).random(X.shape) < share), y


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_rows_give_the_dense_answer(model, form):
    X, y = thinned(200, 5, 0.5)
    if hasattr(model, "predict_proba") and form is sparse.csr_array:
        X = with_holes(X, 0.02)
    given = form(X)
    fitted, expected = clone(model).fit(given, y), clone(model).fit(X, y)
    assert_allclose(response(fitted, given), response(expected, X), atol=1e-9)
    assert_array_equal(fitted.predict(given), expected.predict(X))
    assert_array_equal(given.toarray(), X)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
@pytest.mark.parametrize("shape", [(9000, 70), (60, 400)])
def test_very_sparse_rows_with_weights_and_an_offset_column(model, shape):
    X, y = thinned(*shape, 0.02)
    weights = np.arange(len(y)) % 3
    for offset in (0, 1e6):
        X[:, 0] += offset
        given = sparse.csr_array(X)
        fitted = clone(model).fit(given, y, weights)
        expected = clone(model).fit(X, y, weights)
        assert_allclose(fitted.decision_function(given), expected.decision_function(X), atol=1e-6)
    given.data[5] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        fitted.predict(given)


def test_behind_a_one_hot_encoder():
    X, y = blobs(600)
    pipelines = [
        make_pipeline(OneHotEncoder(sparse_output=is_sparse), bd.GaussianBayes()).fit(X.round(), y)
        for is_sparse in (True, False)
    ]
    assert_allclose(*(pipeline.predict_proba(X.round()) for pipeline in pipelines), atol=1e-9)


@pytest.mark.parametrize("model", STREAMING, ids=repr)
def test_the_table_is_never_made_dense(model):
    n, rng = 200_000, np.random.default_rng(0)
    X = sparse.csr_array((rng.random(n), rng.integers(0, 100, n), np.arange(n + 1)))
    model = clone(model)
    assert working_megabytes(lambda: model.fit(X, np.arange(n) % 2).predict(X)) < 25


@pytest.mark.parametrize("model", STREAMING, ids=repr)
@pytest.mark.parametrize("dtype", [int, bool, float])
def test_repeated_entries_are_summed_and_left_in_place(model, dtype):
    columns = np.random.default_rng(0).integers(0, 100, 400).repeat(2)
    X, y = (
        sparse.csr_array((np.ones(800, dtype), columns, np.arange(0, 801, 2))),
        np.arange(400) % 2,
    )
    fitted, expected = clone(model).fit(X, y), clone(model).fit(X.toarray(), y)
    assert_allclose(fitted.decision_function(X), expected.decision_function(X.toarray()), atol=1e-8)
    assert X.nnz == 800
