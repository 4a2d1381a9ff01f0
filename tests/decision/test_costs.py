"""Costs by label, costs for each row, and the scorer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_bayesdecision import GaussianBayes, MinimumRiskClassifier, bayes_decision, cost_scorer

from ..reference import blobs

PAIR = np.array([[0, 1], [5, 0]])
TRIPLE = np.array([[0, 1, 1], [10, 0, 1], [1, 4, 0]])


def by_hand(matrix):
    def cost(y_true, y_pred, sample_weight=None):
        return np.average(matrix[y_true, y_pred], weights=sample_weight)

    return make_scorer(cost, greater_is_better=False)


def resolved(costs, labels):
    X, y = blobs(40, k=2)
    return MinimumRiskClassifier(GaussianBayes(), costs=costs).fit(X, np.array(labels)[y]).costs_


@pytest.mark.parametrize("labels", [[False, True], [0, 1], [1, 2], ["bad", "good"]])
def test_a_table_goes_by_label(labels):
    table = pd.DataFrame(PAIR, index=labels, columns=labels)
    forms = [table.iloc[::-1], table.iloc[:, ::-1].rename(columns=str), table.stack().iloc[::-1]]
    unlabelled = [
        pd.DataFrame(PAIR),
        pl.DataFrame(PAIR),
        pl.DataFrame(PAIR, list(map(str, labels))),
    ]
    for costs in forms + unlabelled:
        assert_array_equal(resolved(costs, labels), PAIR)


@pytest.mark.parametrize(
    ("costs", "cause"),
    [
        (pd.DataFrame(PAIR, ["Good", "Bad"], ["Good", "Bad"]), "must name each"),
        (pd.DataFrame(PAIR, columns=["good", "bad"]), "rows have no labels"),
        (np.ones((40, 2, 2)), "go to predict"),
    ],
)
def test_a_table_is_never_misread(costs, cause):
    with pytest.raises(ValueError, match=cause):
        resolved(costs, ["bad", "good"])


@pytest.mark.parametrize("shape", [(), (3,), (0,), (150, 200)])
def test_bayes_decision_with_costs_for_each_row(shape):
    rng = np.random.default_rng(0)
    proba, costs = rng.dirichlet([1, 1, 1], shape), rng.integers(0, 9, (*shape, 3, 3))
    risks = (proba[..., None] * costs).sum(axis=-2).round(9)
    expected = np.where(risks.min(axis=-1) > 3.5, -1, risks.argmin(axis=-1))
    assert_array_equal(bayes_decision(proba, costs=costs, reject_cost=3.5), expected)


def test_the_loss_is_the_size_of_the_loan():
    X, y = blobs(k=2)
    loans = np.random.default_rng(0).lognormal(size=len(y))
    model = make_pipeline(StandardScaler(), MinimumRiskClassifier(GaussianBayes())).fit(X, y)
    proba = model.predict_proba(X)
    full = np.tile(PAIR.astype(float), (len(y), 1, 1))
    full[:, 1, 0] = loans
    for costs in (full, full.tolist(), {(1, 0): pd.Series(loans)}):
        assert_array_equal(model.predict(X, costs=costs), proba[:, 1] * loans > proba[:, 0])
    risks = model[-1].expected_cost(model[0].transform(X), costs=full)
    assert_allclose(risks, np.c_[proba[:, 1] * loans, proba[:, 0]])
    for costs, cause in [
        (full[1:], "shape"),
        (full * np.nan, "NaN"),
        ({(1, 0): [1, 2]}, "each row"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(X, costs=costs)


def test_changed_costs_need_no_refit():
    X, y = blobs()
    options = {"costs": TRIPLE, "reject_cost": 0.3, "reject_label": -1}
    model = MinimumRiskClassifier(GaussianBayes()).fit(X, y)
    before = model.predict(X)
    refitted = MinimumRiskClassifier(GaussianBayes(), **options).fit(X, y)
    assert_array_equal(model.set_params(**options).predict(X), refitted.predict(X))
    assert_array_equal(model.costs_, TRIPLE)
    assert (model.predict(X) != before).any()


@pytest.mark.parametrize("routing", [False, True])
def test_the_scorer_tunes_a_threshold(routing):
    X, y = blobs(k=2)
    weights = {"sample_weight": 1.0 + 3 * y} if routing else {}
    with config_context(enable_metadata_routing=routing):
        model, theirs = GaussianBayes(), by_hand(PAIR)
        if routing:
            model.set_fit_request(sample_weight=False)
            theirs.set_score_request(sample_weight=True)
        expected = TunedThresholdClassifierCV(model, scoring=theirs, cv=2).fit(X, y, **weights)
        tuned = TunedThresholdClassifierCV(model, scoring=cost_scorer({("b", "a"): 5}), cv=2)
        saved = pickle.dumps(tuned.fit(X, np.array(["a", "b"])[y], **weights))
    assert b"sklearn_bayesdecision._" not in saved
    tuned = pickle.loads(saved)
    assert tuned.best_threshold_ == expected.best_threshold_
    assert tuned.best_score_ == pytest.approx(expected.best_score_)


def test_the_scorer_in_ridges_leave_one_out():
    X, y = blobs()
    names, alphas = list("abc"), [1e6, 1e-3]
    expected = RidgeClassifierCV(alphas, scoring=by_hand(TRIPLE)).fit(X, y)
    for costs in (TRIPLE, {("b", "a"): 10, ("c", "b"): 4}, pd.DataFrame(TRIPLE, names, names)):
        model = RidgeClassifierCV(alphas, scoring=cost_scorer(costs)).fit(X, np.array(names)[y])
        assert model.best_score_ == pytest.approx(expected.best_score_)
    with pytest.warns(UserWarning, match="Pass cv"):
        RidgeClassifierCV(alphas, scoring=cost_scorer(PAIR)).fit(X, y > 0)


def test_the_scorer_in_a_weighted_search_with_several_metrics():
    X, y = blobs()
    scoring = {"ours": cost_scorer(TRIPLE), "theirs": by_hand(TRIPLE)}
    search = GridSearchCV(GaussianBayes(), {"pooling": [0, 1]}, scoring=scoring, refit="ours")
    results = search.fit(X, y, sample_weight=1.0 + y).cv_results_
    assert_allclose(results["mean_test_ours"], results["mean_test_theirs"])


@pytest.mark.parametrize("request_", [True, False, "exposure"])
def test_the_scorer_takes_routing_requests(request_):
    X, y = blobs()
    with config_context(enable_metadata_routing=True):
        scorers = {"ours": cost_scorer(TRIPLE), "theirs": by_hand(TRIPLE)}
        for scorer in scorers.values():
            scorer.set_score_request(sample_weight=request_)
        params = {"sample_weight": 1.0 + y} | (
            {"exposure": 3.0 - y} if request_ == "exposure" else {}
        )
        model = GaussianBayes().set_fit_request(sample_weight=True)
        results = cross_validate(model, X, y, scoring=scorers, params=params)
    assert_allclose(results["test_ours"], results["test_theirs"])
