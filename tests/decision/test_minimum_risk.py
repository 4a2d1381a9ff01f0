import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bayesdecision import (
    GaussianBayes,
    HistogramNaiveBayes,
    LeastSquaresLinearClassifier,
    MinimumRiskClassifier,
    bayes_decision,
    cost_scorer,
)

from ..reference import blobs

COSTS = np.array([[0, 1, 1], [10, 0, 1], [1, 4, 0]])


def test_bayes_decision_minimises_the_expected_cost():
    proba = np.random.default_rng(0).dirichlet([1, 1, 1], (40, 50))
    risks = np.stack(
        [sum(proba[..., i] * COSTS[i, j] for i in range(3)) for j in range(3)], axis=-1
    )
    assert_array_equal(bayes_decision(proba), proba.argmax(axis=-1))
    assert_array_equal(bayes_decision(proba, costs=COSTS), risks.argmin(axis=-1))
    assert_array_equal(
        bayes_decision(proba, costs=COSTS, reject_cost=0.6),
        np.where(risks.min(axis=-1) > 0.6, -1, risks.argmin(axis=-1)),
    )
    assert bayes_decision([0.8, 0.2], costs={(1, 0): 5}) == 1


@pytest.mark.parametrize("proba", [[[0.5, np.nan]], [[-1, 2]], [[3, 4]], [[1.0]]])
def test_bayes_decision_refuses_what_is_no_probability(proba):
    with pytest.raises(ValueError, match="proba"):
        bayes_decision(proba)


def test_costs_as_a_matrix_a_mapping_or_a_labelled_frame():
    X, y = blobs()
    labels = np.array(list("abc"))[y]
    inner = GaussianBayes().fit(X, labels)
    frame = pd.DataFrame(COSTS, index=list("abc"), columns=list("abc")).iloc[::-1, [1, 2, 0]]
    for costs in (COSTS, {("b", "a"): 10, ("c", "b"): 4}, frame):
        model = MinimumRiskClassifier(FrozenEstimator(inner), costs=costs).fit(X[:9], labels[:9])
        assert_allclose(model.expected_cost(X), inner.predict_proba(X) @ COSTS)
        assert_array_equal(model.predict(X), inner.classes_[model.expected_cost(X).argmin(axis=1)])
    assert (model.predict(X) == "a").sum() < (inner.predict(X) == "a").sum()


@pytest.mark.parametrize(
    "make",
    [
        GaussianBayes,
        GaussianNB,
        lambda priors: make_pipeline(StandardScaler(), GaussianBayes(priors=priors)),
    ],
)
def test_deployment_priors_replace_the_inner_ones(make):
    X, y = blobs()
    model = MinimumRiskClassifier(make(priors=[0.6, 0.3, 0.1]), priors=[0.1, 0.1, 0.8]).fit(X, y)
    assert_allclose(model.predict_proba(X), make(priors=[0.1, 0.1, 0.8]).fit(X, y).predict_proba(X))


def test_training_frequencies_stand_in_for_inner_priors():
    X, y = blobs(k=2)
    model = MinimumRiskClassifier(LogisticRegression(), priors="uniform").fit(
        X, y, sample_weight=1 + 3 * y
    )
    proba = model.predict_proba(X)
    assert_allclose(
        np.log(proba[:, 1] / proba[:, 0]), model.estimator_.decision_function(X) - np.log(4)
    )


@pytest.mark.parametrize(
    ("classes", "label"),
    [
        ([0, 1, 2], -1),
        (np.uint8([0, 1, 2]), -1),
        (list("abc"), "unsure"),
        ([0, 1, 2], "?"),
        (list("abc"), 0),
    ],
)
def test_rejection_keeps_both_kinds_of_label(classes, label):
    X, y = blobs()
    y = np.asarray(classes)[y]
    model = MinimumRiskClassifier(GaussianBayes(), reject_cost=0.2, reject_label=label).fit(X, y)
    unsure, decided = model.predict_proba(X).max(axis=1) < 0.8, model.predict(X)
    assert set(decided[unsure].tolist()) == {label}
    assert decided[~unsure].tolist() == model.estimator_.predict(X)[~unsure].tolist()
    wrong = np.sum(model.estimator_.predict(X)[~unsure] != y[~unsure])
    assert model.score(X, y) == pytest.approx(1 - (wrong + unsure.sum()) / 300)
    assert cost_scorer(None)(model, X, y) == pytest.approx(-(wrong + 0.2 * unsure.sum()) / 300)


def test_weights_are_routed():
    X, y = blobs()
    weights = 1.0 + y
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            GaussianBayes().set_fit_request(sample_weight=True),
        )
        search = GridSearchCV(
            MinimumRiskClassifier(inner), {"costs": [None, COSTS]}, scoring=cost_scorer(COSTS)
        )
        search.fit(X, y, sample_weight=weights)
        assert_allclose(search.best_estimator_.priors_, np.array([1, 2, 3]) / 6)
        assert search.best_index_ == 1
        with pytest.raises(ValueError, match="not explicitly set"):
            MinimumRiskClassifier(GaussianBayes()).fit(X, y, sample_weight=weights)


def test_cost_scorer_reads_rows_as_the_truth():
    X, y = blobs()
    model, weights = GaussianBayes().fit(X, y), 1.0 + y
    assert cost_scorer(COSTS)(model, X, y, weights) == pytest.approx(
        -np.average(COSTS[y, model.predict(X)], weights=weights)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": np.eye(2)}, r"shape \(3, 3\)"),
        ({"costs": {(0, 7): 1}}, "label 7 is unknown"),
        ({"costs": np.full((3, 3), np.nan)}, "NaN"),
        ({"reject_cost": 0.1}, "reject_label"),
        ({"reject_cost": 0.1, "reject_label": 1}, "one of the classes"),
        ({"estimator": LeastSquaresLinearClassifier()}, "predict_proba"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        clone(MinimumRiskClassifier(GaussianBayes())).set_params(**options).fit(*blobs())


def test_ties_do_not_depend_on_rounding():
    votes = np.random.default_rng(0).multinomial(10, [1 / 6] * 6, 2000)
    assert_array_equal(bayes_decision(votes / 10), votes.argmax(axis=1))
    assert_array_equal(bayes_decision(votes / 10, reject_cost=0.7) == -1, votes.max(axis=1) < 3)


def test_a_balanced_model_is_not_corrected_twice():
    X, y = blobs(k=3)
    model = MinimumRiskClassifier(
        LogisticRegression(class_weight="balanced"), priors="uniform"
    ).fit(X, y > 0)
    assert_allclose(model.predict_proba(X), model.estimator_.predict_proba(X))


def test_explanations_follow_the_deployment_priors():
    X, y = blobs()
    model = MinimumRiskClassifier(HistogramNaiveBayes(), priors=[0.1, 0.1, 0.8]).fit(X, y)
    scores = model.explain(X).sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(X))
    plain = MinimumRiskClassifier(LogisticRegression()).fit(X, y)
    assert not hasattr(plain, "explain")
    assert not hasattr(plain, "explain_baseline_")


def test_sparse_input():
    X, y = blobs()
    model = MinimumRiskClassifier(LogisticRegression(), costs=COSTS, priors="uniform")
    expected = model.fit(X.clip(0), y).expected_cost(X.clip(0))
    sparse = csc_array(X.clip(0))
    assert_allclose(model.fit(sparse, y).expected_cost(sparse), expected)


def test_log_posteriors_do_not_saturate():
    X, y = blobs()
    model = MinimumRiskClassifier(GaussianBayes(), priors=[0.1, 0.1, 0.8]).fit(X, y)
    assert_allclose(
        model.predict_log_proba(99 * X),
        GaussianBayes(priors=[0.1, 0.1, 0.8]).fit(X, y).predict_log_proba(99 * X),
        atol=1e-12,
    )
