"""StackedBayes on tables as they come."""

import datetime
import pickle
import uuid

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss

from sklearn_bayesdecision import MinimumRiskClassifier, ROCTransformer, StackedBayes


def messy(n_rows, seed):
    """A table, its labels and their true probabilities."""
    rng = np.random.default_rng(seed)
    income, town = rng.lognormal(10, 1.5, n_rows), rng.integers(150, size=n_rows)
    plan, member = rng.choice(["basic", "plus", "pro"], n_rows), rng.random(n_rows) < 0.3
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_rows), "D")
    withheld = rng.random(n_rows) < 0.25
    odds = np.log(income) - 10 + 1.5 * np.sin(town**2) + 2 * (plan == "pro") - member
    proba = expit(odds + 2 * (day.day_of_week > 4) - 3 * withheld)
    columns = {
        "income": income,
        "town": [f"town {number}" for number in town],
        "plan": pd.Categorical(plan),
        "member": member,
        "day": day,
        "age": np.where(withheld, np.nan, rng.integers(18, 80, n_rows)),
        "calls": np.where(rng.random(n_rows) < 0.1, np.nan, rng.poisson(2, n_rows)),
        "id": [f"{seed}-{row}" for row in range(n_rows)],
        "constant": 7,
        "empty": np.nan,
    }
    return pd.DataFrame(columns), np.where(rng.random(n_rows) < proba, "yes", "no"), proba


X, y, _ = messy(2000, 0)
X_TEST, Y_TEST, TRUTH = messy(1000, 1)


@pytest.fixture(scope="module")
def model():
    return StackedBayes().fit(X, y)


def test_a_messy_table_comes_near_the_true_probabilities(model):
    proba = model.predict_proba(X_TEST)[:, 1]
    assert log_loss(Y_TEST, proba) < log_loss(Y_TEST, TRUTH) + 0.07
    assert abs(np.polyfit(proba, TRUTH, 1)[0] - 1) < 0.06
    assert sum(model.weights_.values()) == pytest.approx(1)


def test_evidence_adds_up_and_goes_to_the_columns_that_matter(model):
    rows = X_TEST[:80].assign(town=["unseen", *X_TEST.town[1:80]])
    evidence = model.explain(rows)
    scores = evidence.sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows), atol=1e-7)
    odds = pd.DataFrame(evidence[:, 1] - evidence[:, 0], columns=model.feature_names_in_)
    assert not odds[["id", "constant", "empty"]].to_numpy().any()
    assert odds.town[0] == 0
    assert not odds.calls[rows.calls.isna()].any()
    assert odds.age[rows.age.isna()].mean() < -1.5
    assert odds.day[rows.day.dt.day_of_week > 4].mean() > 0.5
    assert np.corrcoef(odds.income, np.log(rows.income))[0, 1] > 0.9


@pytest.mark.parametrize(
    "change",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).with_columns(pl.col("day").dt.date()),
        lambda frame: frame.convert_dtypes(),
        lambda frame: (
            frame.drop(columns="plan")
            .convert_dtypes(dtype_backend="pyarrow")
            .assign(plan=frame.plan)[frame.columns]
        ),
        lambda frame: frame.assign(day=frame.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda frame: frame.assign(day=frame.day.dt.to_period("D")),
        lambda frame: frame.astype(object).where(frame.notna(), None),
        lambda frame: frame.to_numpy(),
        lambda frame: dd.from_pandas(frame, npartitions=3),
    ],
    ids=[
        "polars",
        "polars-dates",
        "nullable",
        "arrow",
        "zone",
        "period",
        "objects",
        "array",
        "dask",
    ],
)
def test_every_container_gives_the_same_model(change):
    expected = StackedBayes().fit(X[:200], y[:200]).predict_proba(X_TEST[:50])
    model = StackedBayes().fit(change(X[:200]), y[:200])
    assert_allclose(model.predict_proba(change(X_TEST[:50])), expected, atol=1e-7)


def test_a_row_alone_gets_what_it_gets_among_others(model):
    expected = model.predict_proba(X_TEST)[:12]
    singly = [model.predict_proba(X_TEST[i : i + 1])[0] for i in range(12)]
    assert_allclose(singly, expected, atol=1e-7)
    as_text = X_TEST[:12].assign(day=X_TEST.day[:12].dt.strftime("%Y-%m-%d"), empty="new")
    assert_allclose(model.predict_proba(as_text), expected, atol=1e-7)


def test_durations_times_and_other_objects_are_read():
    hours = np.arange(96) % 24
    columns = {
        "duration": pd.to_timedelta(hours, "h"),
        "time": [datetime.time(hour) for hour in hours],
        "key": [uuid.UUID(int=int(hour > 15)) for hour in hours],
        "band": pd.arrays.IntervalArray.from_arrays(hours // 8, hours // 8 + 1),
        "sparse": pd.arrays.SparseArray(hours.astype(float)),
    }
    for name, column in columns.items():
        frame = pd.DataFrame({name: column})
        assert StackedBayes().fit(frame, hours > 15).score(frame, hours > 15) == 1


def test_pickles_predict_the_same_and_hold_no_ids(model):
    saved = pickle.dumps(model)
    assert b"0-1999" not in saved
    assert b"_stacking" not in saved
    safe = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=safe)
    for loaded in (pickle.loads(saved), skops.io.loads(safe, trusted=trusted)):
        assert_array_equal(loaded.predict_proba(X_TEST), model.predict_proba(X_TEST))


def test_it_works_inside_the_wrappers():
    careful = MinimumRiskClassifier(StackedBayes(), costs={("yes", "no"): 9}).fit(X[:300], y[:300])
    proba = careful.estimator_.predict_proba(X_TEST)[:, 1]
    assert_array_equal(careful.predict(X_TEST) == "yes", proba > 0.1)
    assert len(ROCTransformer(StackedBayes()).fit(X[:200], y[:200]).transform(X_TEST)) == 1000


@pytest.mark.parametrize("outlier", [-9999, 1e300])
def test_a_gross_outlier_does_no_harm(outlier):
    rows, labels = load_breast_cancer(return_X_y=True)

    def loss():
        return log_loss(
            labels[1::2], StackedBayes().fit(rows[::2], labels[::2]).predict_proba(rows[1::2])
        )

    clean = loss()
    rows[0] = outlier
    assert loss() < 1.15 * clean


def test_thousands_of_levels_are_learned_from_a_column_of_codes():
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=(7000, 1))
    labels = rng.random(7000) < rng.choice([0.1, 0.9], 1000)[codes[:, 0]]
    model = StackedBayes(categorical_features=[0]).fit(codes[:6000], labels[:6000])
    assert model.score(codes[6000:], labels[6000:]) > 0.85
    assert abs(model.predict_proba([[-1]])[0, 1] - labels.mean()) < 0.2


def test_a_wide_sparse_matrix_is_read_by_its_fullest_columns():
    rng = np.random.default_rng(0)
    labels = np.arange(160) % 2
    noise = sparse.random(160, 30_000, 0.001, random_state=rng)
    rows = sparse.hstack([noise, (labels + rng.random(160) > 0.9)[:, None]], format="csr")
    model = StackedBayes().fit(rows[:120], labels[:120])
    assert model.score(rows[120:], labels[120:]) > 0.85
    evidence = model.explain(rows[120:121])
    assert abs(evidence[0, 1]).argmax() == 30_000
    scores = evidence.sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows[120:121]), atol=1e-7)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("income", np.inf, "infinity"), ("income", "high", "real numbers"), ("day", 3.5, "dates")],
)
def test_a_bad_value_is_refused_by_its_columns_name(model, column, value, message):
    with pytest.raises(ValueError, match=f"'{column}'.*{message}"):
        model.predict(X_TEST[:3].assign(**{column: value}))
