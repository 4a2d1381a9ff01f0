"""The array helpers against the plain expressions that they stand for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_bayesdecision._data.sparse import selection
from sklearn_bayesdecision._runtime.arrays import reduce_columns, thin_product, weighted_sums
from sklearn_bayesdecision._runtime.chunks import map_chunks, with_blas_limit

rng = np.random.default_rng(0)


def layouts(n, d):
    X = rng.normal(size=(n + 1, d + 1))
    return [X[1:, 1:].copy(), np.asfortranarray(X[1:, 1:]), X[1:, 1:], np.asfortranarray(X)[1:, 1:]]


@pytest.mark.parametrize("shape", [(5, 3), (30_011, 3), (3001, 40), (9, 5000), (101, 700)])
def test_products_and_extremes(shape):
    for X in layouts(*shape):
        for k in (1, 2, 3, 4, 6, 7, 11, 40):
            coef, weights = rng.normal(size=(shape[1], k)).T, rng.normal(size=(k, shape[0]))
            assert_allclose(thin_product(coef, X), coef @ X.T, atol=1e-10)
            assert_allclose(weighted_sums(weights, X), weights @ X, atol=1e-10)
        X[-1, 0], X[0, 1] = 99.0, np.nan
        assert_array_equal(reduce_columns(np.fmax, X), np.nanmax(X, axis=0))
        assert_array_equal(reduce_columns(np.fmin, X), np.nanmin(X, axis=0))


def test_selections_of_one_shape_stay_apart():
    table, places = rng.normal(size=(9, 4)), rng.integers(0, 9, (2, 50, 3))
    for matrix, own in [(selection(own, 9), own) for own in places]:
        assert_allclose(matrix @ table, table[own].sum(axis=1))
        assert_array_equal(selection(own, 9, transposed=True).toarray(), matrix.toarray().T)


def test_numpys_settings_are_given_back():
    before = np.getbufsize(), np.geterr()
    map_chunks(np.log, [-1.0, 0.0, 1.0])
    with pytest.raises(ZeroDivisionError):
        with_blas_limit(lambda: 1 / 0)
    assert (np.getbufsize(), np.geterr()) == before
