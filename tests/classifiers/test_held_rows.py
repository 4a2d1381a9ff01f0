"""A stream's small batches wait to be summarised together, which must never show."""

import pickle
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sklearn_bayesdecision import GaussianBayes, LeastSquaresLinearClassifier
from sklearn_bayesdecision._decision.held_rows import HeldRows

from ..reference import GAUSSIAN, blobs, response, working_megabytes

each_model = pytest.mark.parametrize("model", [*GAUSSIAN, LeastSquaresLinearClassifier()], ids=repr)
X, y = blobs(1500)


def streamed(model, stop=300):
    """The model after batches of 10 rows, which all come in one array that is then overwritten."""
    model, batch = clone(model).partial_fit(X[:50], y[:50]), np.empty((10, X.shape[1]))
    for start in range(50, stop, 10):
        batch[:] = X[start : start + 10]
        model.partial_fit(batch, y[start : start + 10])
    batch[:] = np.nan
    assert isinstance(vars(model)["_statistics"], HeldRows)
    return model


def assert_fitted_on(model, stop, rows=X):
    expected = clone(model).fit(rows[:stop], y[:stop])
    assert_allclose(response(model, X), response(expected, X), atol=1e-10)


@each_model
def test_a_long_stream_with_predictions_between_its_batches(model):
    model = streamed(model, 1400)
    for start in range(1400, 1500, 20):
        assert_fitted_on(model, start)
        model.partial_fit(X[start : start + 20], y[start : start + 20])
    assert_fitted_on(model, 1500)


@each_model
@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinity"), (-1e200, "too large")])
def test_a_bad_batch_fails_at_once_and_leaves_no_trace(model, value, message):
    model, bad = streamed(model), X[300:310].copy()
    bad[4, 1] = value
    with pytest.raises(ValueError, match=message):
        model.partial_fit(bad, y[300:310])
    assert_fitted_on(model.partial_fit(X[300:305], y[300:305]), 305)


def test_missing_values_and_new_classes_join_the_rows_that_wait():
    model, holed = streamed(GaussianBayes("diag")), X.copy()
    holed[303, 2] = np.nan
    assert_fitted_on(model.partial_fit(holed[300:310], y[300:310]), 310, holed)
    model.partial_fit(X[310:320], y[310:320]).partial_fit(X[:9], np.full(9, -1))
    expected = clone(model).fit(np.r_[holed[:320], X[:9]], np.r_[y[:320], np.full(9, -1)])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-10)


@each_model
def test_copies_pickles_and_merges_have_every_row_and_keep_none(model):
    model = streamed(model)
    saved, twin = pickle.dumps(model), copy(model)
    assert X[299].tobytes() not in saved
    model.partial_fit(X[900:910], y[900:910])
    for other in (twin, pickle.loads(saved)):
        assert_fitted_on(other.partial_fit(X[300:310], y[300:310]), 310)
    assert_fitted_on(streamed(model).merge(clone(model).fit(X[300:400], y[300:400])), 400)


def test_a_change_of_covariance_type_is_refused():
    with pytest.raises(ValueError, match="must be the same throughout"):
        streamed(GaussianBayes()).set_params(covariance_type="diag").partial_fit(X[:9], y[:9])


def test_the_rows_that_wait_are_few():
    rows, labels, model = *blobs(10_000, 8), GaussianBayes()
    assert working_megabytes(lambda: [model.partial_fit(rows, labels) for _ in range(100)]) < 30


def test_a_batch_that_is_too_far_from_the_earlier_ones_fails_at_once():
    far = X[:4] + np.outer([9e152, 0, 9e152, 0], [1, 0, 0, 0])
    model = GaussianBayes("tied").partial_fit(far, [0, 1, 0, 1])
    with pytest.raises(ValueError, match="too large"):
        model.partial_fit(X[:100], y[:100] % 2)
