import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import sklearn_bayesdecision as bd

from ..reference import CLASSIFIERS, PROBABILISTIC, blobs, response, with_holes

# Folds follow the rows' order and count, so a search is held to these with one candidate.
ONE_CANDIDATE = bd.GaussianBayesCV(["full"], shrinkages=[0.1], poolings=[0.5], cv=2)
MODELS = [m for m in CLASSIFIERS if not hasattr(m, "cv")]
MODELS += [ONE_CANDIDATE, bd.MinimumRiskClassifier(bd.GaussianBayes(), priors="uniform")]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
tables = st.builds(
    blobs, st.integers(24, 90), st.integers(1, 12), st.integers(2, 4), st.integers(0, 999)
)
generators = st.integers(0, 999).map(np.random.default_rng)


@each_model
@given(tables, generators)
def test_row_order_label_names_and_units_do_not_matter(model, table, rng):
    X, y = table
    order, units = rng.permutation(len(y)), 10 ** rng.uniform(-9, 9, X.shape[1])
    names = np.array(["d", "c", "b", "a"])[y]
    plain = response(clone(model).fit(X, y), X)
    changed = response(clone(model).fit(X[order] * units, names[order]), X * units)
    assert_allclose(changed, -plain if plain.ndim == 1 else plain[:, ::-1], atol=1e-6)


@each_model
@given(tables, generators)
def test_weights_equal_repeats(model, table, rng):
    X, y = table
    weights = np.maximum(rng.integers(0, 4, len(y)), np.arange(len(y)) % 4 > 0)
    weighted = clone(model).fit(X, y, sample_weight=weights)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(response(weighted, X), response(repeated, X), atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", PROBABILISTIC, ids=repr)
@given(tables, generators, st.sampled_from([0.0, 0.2]), st.booleans())
def test_probabilities_are_finite_and_sum_to_one(model, table, rng, share, coarse):
    X, y = table
    X = with_holes(X.round().clip(0, 1) if coarse else X, share)
    wild = with_holes(rng.normal(size=X.shape) * 10 ** rng.uniform(-300, 300, X.shape), 0.3)
    proba = clone(model).fit(X, y).predict_proba(np.r_[X, wild])
    assert (proba >= 0).all()
    assert_allclose(proba.sum(axis=1), 1)
