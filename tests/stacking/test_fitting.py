"""Weights, priors, splits, members and sizes."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from sklearn_bayesdecision import GaussianBayes, StackedBayes
from sklearn_bayesdecision._stacking import members, training

ROWS, LABELS = make_classification(5000, 6, n_informative=4, n_classes=3, random_state=0)
X, y, X_TEST, Y_TEST = ROWS[:300], LABELS[:300], ROWS[4000:], LABELS[4000:]


def held_out_loss(model):
    return log_loss(Y_TEST, model.predict_proba(X_TEST))


@pytest.fixture(scope="module")
def proba():
    return StackedBayes().fit(X, y).predict_proba(X_TEST)


def test_order_copies_units_and_the_scale_of_weights_change_nothing(proba):
    for rows, labels, weights in [
        (X[::-1], y[::-1], None),
        (np.tile(X, (3, 1)), np.tile(y, 3), None),
        (X, y, np.full(300, 2.0**-20)),
        (ROWS[:400], LABELS[:400], np.repeat([1000, 0], [300, 100])),
    ]:
        assert_allclose(StackedBayes().fit(rows, labels, weights).predict_proba(X_TEST), proba)
    units = 1024.0 ** np.arange(-3, 3)
    assert_allclose(StackedBayes().fit(X * units, y).predict_proba(X_TEST * units), proba)


def test_threads_change_nothing():
    answers = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            answers.append(StackedBayes().fit(ROWS[:900], LABELS[:900]).predict_proba(X_TEST))
    assert_array_equal(*answers)


def test_priors_and_class_weights_follow_bayes_rule(proba):
    factors = np.array([1, 4, 0.5])
    expected = proba * factors / (proba @ factors)[:, None]
    priors = np.bincount(y) * factors / factors[y].sum()
    assert_allclose(StackedBayes(priors=priors).fit(X, y).predict_proba(X_TEST), expected)
    assert_allclose(StackedBayes().fit(X, y, factors[y]).predict_proba(X_TEST), expected)


def test_light_rows_with_wrong_labels_hardly_count(proba):
    labels, weights = np.append(y, (LABELS[300:600] + 1) % 3), np.repeat([1, 1e-4], 300)
    model = StackedBayes().fit(ROWS[:600], labels, weights)
    assert held_out_loss(model) < log_loss(Y_TEST, proba) + 0.06


@pytest.mark.parametrize("shape", [(300, 10), (200, 80), (100, 1000)])
def test_noise_gives_the_priors(shape):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(shape[0] + 300, shape[1])), np.arange(shape[0] + 300) % 2
    proba = StackedBayes().fit(rows[300:], labels[300:]).predict_proba(rows[:300])
    assert log_loss(labels[:300], proba) < np.log(2) + 0.04


def test_a_few_telling_columns_are_found_among_many():
    rows, labels = np.random.default_rng(0).normal(size=(300, 1000)), np.arange(300) % 2
    rows[:, :4] += 1.5 * labels[:, None]
    assert StackedBayes().fit(rows[:100], labels[:100]).score(rows[100:], labels[100:]) > 0.85


def test_interacting_thresholds_are_found():
    rows = np.random.default_rng(0).random((1500, 6))
    labels = (rows[:, 0] > 0.3) ^ (rows[:, 1] > 0.6)
    assert StackedBayes().fit(rows[:1000], labels[:1000]).score(rows[1000:], labels[1000:]) > 0.97


@pytest.mark.parametrize(
    "options", [{}, {"cv": ShuffleSplit(3, random_state=0)}, {"estimators": [GaussianBayes()]}]
)
def test_classes_of_one_or_two_rows_get_a_posterior_and_do_no_harm(options):
    rows, labels = np.vstack([X, X[:3] + np.c_[[9, -9, -9]]]), np.append(y, [3, 4, 4])
    model = StackedBayes(**options).fit(rows, labels)
    assert (
        model.score(X_TEST, Y_TEST) > StackedBayes(**options).fit(X, y).score(X_TEST, Y_TEST) - 0.04
    )
    assert (model.predict_proba(rows[-3:])[[0, 1, 2], [3, 4, 4]] > model.priors_[[3, 4, 4]]).all()


def test_tables_of_two_rows_or_of_constants_fit():
    assert_array_equal(StackedBayes().fit([[0], [1]], ["a", "b"]).predict([[0], [1]]), ["a", "b"])
    model = StackedBayes().fit(np.ones((4, 2)), [0, 0, 0, 1])
    assert_allclose(model.predict_proba([[1, 2]]), [[0.75, 0.25]])
    assert not model.explain([[1, 2]]).any()


@pytest.mark.parametrize(("cv", "container"), [(3, np.asarray), (GroupKFold(3), da.from_array)])
def test_groups_keep_near_copies_from_vouching_for_each_other(cv, container):
    rng = np.random.default_rng(0)
    groups = np.arange(80).repeat(5)
    rows = rng.normal(size=(80, 5))[groups] + 0.01 * rng.normal(size=(400, 5))
    model = StackedBayes(cv=cv).fit(container(rows), groups % 2, groups=groups)
    naive = StackedBayes().fit(rows, groups % 2)
    new = rng.normal(size=(300, 5))
    assert model.predict_proba(new)[:, 1].std() < 0.5 * naive.predict_proba(new)[:, 1].std()


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), [(np.arange(200), np.arange(200, 300))]])
def test_splits_need_not_tile_the_rows(cv, proba):
    assert held_out_loss(StackedBayes(cv=cv).fit(X, y)) < log_loss(Y_TEST, proba) + 0.06


def test_given_members_are_named_weighed_and_left_unfitted():
    given = [("gaussian", GaussianBayes()), KNeighborsClassifier(), DummyClassifier()]
    weights = np.random.default_rng(0).uniform(0.5, 1, 300)
    model = StackedBayes(given).fit(X, y, weights)
    assert list(model.weights_) == ["gaussian", "kneighborsclassifier", "dummyclassifier"]
    assert held_out_loss(model) < held_out_loss(GaussianBayes().fit(X, y))
    assert not hasattr(given[1], "classes_")


@pytest.mark.parametrize("estimators", [None, [KNeighborsClassifier()]])
def test_rows_beyond_the_sample_improve_the_members(estimators, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(members, "_CURVATURE_ROWS", 2000)
    rows, labels = ROWS[:4000], LABELS[:4000]
    whole = StackedBayes(estimators).fit(rows, labels)
    if estimators is None:
        lazy = StackedBayes().fit(da.from_array(rows, chunks=1500), labels)
        assert lazy.weights_ == whole.weights_
        assert abs(lazy.predict_proba(X_TEST) - whole.predict_proba(X_TEST)).mean() < 0.005
    for kind in (members.DefaultMembers, members.GivenMembers):
        monkeypatch.setattr(
            kind, "refitted", lambda own, chosen, _: [own.members[i] for i in chosen]
        )
    assert held_out_loss(whole) < held_out_loss(StackedBayes(estimators).fit(rows, labels))


def test_progress_is_shown_only_on_request(capsys):
    StackedBayes().fit(X[:50], y[:50])
    assert not capsys.readouterr().out
    StackedBayes(cv=TimeSeriesSplit(2), verbose=True).fit(X[:50], y[:50])
    assert "split 2 of 2" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["estimators", "cv", "priors", "categorical_features"])
def test_a_nonsense_parameter_is_refused_and_leaves_the_model(name):
    model = StackedBayes().fit(X[:50], y[:50])
    before = model.predict_proba(X[:5])
    with pytest.raises(ValueError, match=name):
        model.set_params(**{name: "nonsense"}).fit(X[:, :2], y)
    assert_array_equal(model.predict_proba(X[:5]), before)


def test_a_long_tail_on_either_side_does_little_harm(proba):
    signs = np.array([1, -1] * 3)
    model = StackedBayes().fit(signs * np.exp(3 * X), y)
    skewed = model.predict_proba(signs * np.exp(3 * X_TEST))
    assert log_loss(Y_TEST, skewed) < 1.15 * log_loss(Y_TEST, proba)
