"""Tables on which a plain treatment of gaps, text, ids or outliers is confidently wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import KFold

from sklearn_bayesdecision import KernelDensityBayes, StackedBayes


def three_classes(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.sort(np.arange(n_rows) % 3)
    return rng.normal(size=(n_rows, 4)) + 3 * (y[:, None] == [1, 2, 3, 3]), y


def test_without_the_deciding_column_the_posterior_is_near_the_prior():
    rng = np.random.default_rng(0)
    y = np.arange(500) % 5 == 0
    X = pd.DataFrame(
        {"c": np.where(y, "a", rng.choice(list("bcd"), 500)), "n": rng.normal(size=500)}
    )
    model = StackedBayes().fit(X, y)
    assert_allclose(model.predict_proba(X[:2].assign(c=["new", None]))[:, 1], 0.2, atol=0.03)
    with pytest.warns(UserWarning, match="'c'.*not seen"):
        model.predict(X.assign(c=X.c.str.upper()))
    model = StackedBayes().fit(*three_classes(150))
    assert_allclose(model.predict_proba([[np.nan] * 4]), 1 / 3)


@pytest.mark.parametrize(
    "stored",
    [
        lambda z: z.astype(object),
        lambda z: z.round(2).astype(str),
        lambda z: (100 * z + 500).astype(int).astype(str),
        lambda z: (pd.Timestamp("2020-01-01") + pd.to_timedelta((50 * z).round(), "D")).astype(str),
    ],
)
def test_numbers_and_dates_among_stray_text_are_read(stored):
    y = np.arange(400) % 2
    column = stored(pd.Series(np.random.default_rng(0).normal(size=400) + 4 * y))
    X = column.where(np.arange(400) % 100 != 3, "?").to_frame("z")
    assert StackedBayes().fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.93


def test_an_id_does_not_keep_copies_apart():
    rng = np.random.default_rng(0)
    X, picks = pd.DataFrame(rng.normal(size=(400, 5))).add_prefix("x"), rng.integers(200, size=600)
    model = StackedBayes().fit(X.iloc[picks].assign(id=[f"u{i}" for i in range(600)]), picks % 2)
    assert log_loss(np.arange(200) % 2, model.predict_proba(X[200:].assign(id="new"))) < 0.74


@pytest.mark.parametrize("gap", [10, 1000])
def test_rare_classes_far_out_stay_apart(gap):
    y = np.tile(np.repeat([0, 1, 2], [980, 10, 10]), 2)
    X = np.random.default_rng(0).normal(size=(2000, 4))
    X[:, 0] += gap * y
    decided = StackedBayes().fit(X[:1000], y[:1000]).predict(X[1000:])
    assert recall_score(y[1000:], decided, average="macro") > 0.95


def test_a_class_that_a_split_lacks_does_not_spoil_the_pool():
    (X, y), (X_test, y_test) = three_classes(300), three_classes(900, 1)

    def loss(cv=5, groups=None):
        return log_loss(y_test, StackedBayes(cv=cv).fit(X, y, groups=groups).predict_proba(X_test))

    one_site = np.where(y == 2, 99, np.arange(300) % 10)
    assert max(loss(groups=one_site), loss(KFold(2)), loss(KFold(4))) < 1.15 * loss()


def test_the_parzen_rule_finds_nothing_in_wide_noise():
    X, y = np.random.default_rng(0).normal(size=(260, 1000)), np.arange(260) % 2
    assert log_loss(y[60:], KernelDensityBayes().fit(X[:60], y[:60]).predict_proba(X[60:])) < 0.72


def test_the_parzen_rule_takes_a_sentinel_for_missing():
    X, y = three_classes(150)
    gaps = np.random.default_rng(0).random(X.shape) < 0.1
    tables = np.where(gaps, -9999, X), np.where(gaps, np.nan, X)
    assert_allclose(*(KernelDensityBayes().fit(own, y).class_log_likelihood(own) for own in tables))
