"""The claims of docs/migrating.md about scikit-learn's discriminant analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis

from sklearn_bayesdecision import GaussianBayes

from .gaussian.test_gaussian import QDA_DDOF
from .reference import blobs


def assert_same_model(ours, theirs, X, y):
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-9)


def test_with_few_rows_no_shrinkage_is_qda():
    X, y = blobs(45, 10)
    assert GaussianBayes().fit(X, y).shrinkage_.all()
    ours = GaussianBayes(shrinkage=None, ddof=QDA_DDOF)
    assert_same_model(ours, QuadraticDiscriminantAnalysis(tol=1e-12), X, y)


def test_shrinkage_is_ldas_on_columns_of_equal_pooled_variance():
    X, y = blobs()
    X /= np.sqrt(GaussianBayes("tied").fit(X, y).covariances_.diagonal())
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3)
    assert_same_model(GaussianBayes("tied", shrinkage=0.3), theirs, X, y)


def test_shrinkage_is_reg_param_on_classes_of_unit_variance():
    X, y = blobs()
    X /= np.array([X[y == k].std(axis=0, ddof=QDA_DDOF) for k in range(3)])[y]
    ours = GaussianBayes(shrinkage=0.3, ddof=QDA_DDOF)
    assert_same_model(ours, QuadraticDiscriminantAnalysis(reg_param=0.3), X, y)


def test_oas_does_as_well_as_ldas_automatic_shrinkage():
    X, y = load_breast_cancer(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    models = GaussianBayes("tied", shrinkage="oas"), LinearDiscriminantAnalysis("lsqr", "auto")
    ours, theirs = (
        m.fit(X[order[:100]], y[order[:100]]).score(X[order[100:]], y[order[100:]]) for m in models
    )
    assert ours == pytest.approx(theirs, abs=0.01)
