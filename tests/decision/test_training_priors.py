"""MinimumRiskClassifier must find the priors behind any classifier's posteriors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sklearn_bayesdecision import MinimumRiskClassifier

BALANCED = LogisticRegression(class_weight="balanced")


def rare_class(sizes=(540, 60), shift=1.0, seed=0):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(y), 2))
    return 10 + X + shift * np.c_[y, -y], y


def measured(model, X, y, **fit_params):
    return MinimumRiskClassifier(model, priors="uniform").fit(X, y, **fit_params).training_priors_


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (RFE(BALANCED, n_features_to_select=2), 0.5),
        (RFE(LogisticRegression(class_weight={1: 3}), n_features_to_select=2), 0.25),
        (BaggingClassifier(BALANCED, 3, random_state=0), 0.5),
        (ComplementNB(), 0.5),
        # Platt's scaling undoes the weights.
        (CalibratedClassifierCV(SVC(class_weight="balanced"), cv=2, ensemble=False), 0.1),
        (RandomForestClassifier(10, random_state=0), 0.1),
        (ExtraTreesClassifier(5, random_state=0), 0.1),
    ],
)
def test_priors_that_no_attribute_tells(model, expected):
    assert measured(model, *rare_class())[1] == pytest.approx(expected, abs=0.005)


def test_a_weighted_forest_is_judged_on_rows_that_it_has_not_seen():
    X, y = rare_class()
    forest = RandomForestClassifier(10, class_weight="balanced", random_state=0)
    on_fresh_rows = measured(FrozenEstimator(forest.fit(X, y)), *rare_class((2000, 2000), seed=1))
    assert on_fresh_rows[1] < 0.25
    assert_allclose(measured(forest, X, y), on_fresh_rows, atol=0.08)
    assert measured(FrozenEstimator(forest), X, y)[1] <= 0.5


@pytest.mark.parametrize(
    ("model", "expected"),
    [(RandomForestClassifier(5, random_state=0), [0.6, 0.3, 0.1]), (BALANCED, [1 / 3] * 3)],
)
def test_separable_classes(model, expected):
    X, y = rare_class((120, 60, 20), shift=9)
    assert_allclose(measured(model, X - X.mean(axis=0), y), expected)


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame, coo_matrix])
def test_a_frozen_model_on_many_rows_of_another_mix(container):
    model = FrozenEstimator(LogisticRegression().fit(*rare_class((4500, 500))))
    X, y = rare_class((3000, 12_000), seed=1)
    assert measured(model, container(X), y)[1] == pytest.approx(0.1, abs=0.01)


def test_texts_and_fit_parameters_are_split_into_folds():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [270, 30])
    texts = [" ".join(rng.choice(["aa", "bb"], 4, p=[0.3 + 0.3 * k, 0.7 - 0.3 * k])) for k in y]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    found = measured(model, texts, y, logisticregression__sample_weight=1 + 8 * y)
    assert_allclose(found, [0.5, 0.5])


def test_a_class_with_no_rows_cannot_be_measured():
    X, y = rare_class()
    with pytest.raises(ValueError, match="rows of each class"):
        measured(FrozenEstimator(LogisticRegression().fit(X, y)), X[:9], y[:9])
