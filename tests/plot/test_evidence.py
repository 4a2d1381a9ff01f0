import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_bayesdecision import (
    EvidenceDisplay,
    GaussianBayes,
    HistogramNaiveBayes,
    MinimumRiskClassifier,
)

from ..reference import blobs


def texts(artists):
    return [artist.get_text() for artist in artists]


def total(display):
    return sum(bar.get_width() for bar in display.bars_)


def loans():
    X, y = blobs(k=2)
    table = pd.DataFrame({"age": (40 + 9 * X[:, 0]).round(), "age_of_loan": X[:, 1].round(1)})
    return table.assign(job=np.where(X[:, 2] > 0, "clerk", "self_employed")), y


def test_the_bars_add_up_to_the_log_odds():
    X, y = blobs(d=30, k=5)
    model = HistogramNaiveBayes().fit(X, y)
    logs, evidence = model.predict_log_proba(X)[7], model.explain(X)[7]
    display = EvidenceDisplay.from_estimator(model, X, row=7, max_features=5)
    best, second = np.argsort(-logs)[:2]
    assert (display.label, display.versus) == (best, second)
    assert total(display) == pytest.approx(logs[best] - logs[second])
    j = abs(evidence[best] - evidence[second]).argmax()
    ticks = texts(display.ax_.get_yticklabels())
    assert [ticks[0], *ticks[5:]] == [f"x{j} = {X[7, j]:.4g}", "25 other columns", "baseline"]
    chosen = EvidenceDisplay.from_estimator(model, X[7].tolist(), label=3, versus=1)
    assert total(chosen) == pytest.approx(logs[3] - logs[1])


@pytest.mark.parametrize("form", ["pandas", "series", "polars"])
def test_the_users_own_names_and_values(form):
    table, y = loans()
    table.loc[0] = [33, np.nan, "$1 to $2"]
    model = HistogramNaiveBayes().fit(table, np.array(["_no", "$ye$"])[y])
    X = {"pandas": table, "series": table.iloc[0], "polars": pl.from_pandas(table)}[form]
    display = EvidenceDisplay.from_estimator(model, X, label="_no")
    ticks = {"age = 33", "age_of_loan = missing", r"job = \$1 to \$2", "baseline"}
    assert set(texts(display.ax_.get_yticklabels())) == ticks
    assert texts(display.ax_.get_legend().get_texts()) == ["for _no", r"for \$ye\$"]


def test_evidence_is_traced_through_a_pipeline_and_new_priors():
    table, y = loans()
    encode = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    inner = make_pipeline(encode, StandardScaler(), HistogramNaiveBayes())
    model = MinimumRiskClassifier(inner, priors=[0.9, 0.1], costs={(1, 0): 1e6}).fit(table, y)
    display = EvidenceDisplay.from_estimator(model, table, row=-1)
    assert dict(zip(display.feature_names, display.values)) == table.iloc[-1].to_dict()
    assert display.label == 1
    assert total(display) == pytest.approx(np.diff(model.predict_log_proba(table)[-1])[0])
    fitted = model.estimator_
    parts = np.diff(fitted[-1].explain(fitted[:-1].transform(table))[-1], axis=0)[0]
    assert_allclose(display.evidence, [parts[:2].sum(), *parts[2:]])


def test_mixed_columns_show_their_own_names_and_values():
    X, y = blobs()
    model = make_pipeline(PCA(2), HistogramNaiveBayes()).fit(X, y)
    display = EvidenceDisplay.from_estimator(model, X)
    assert display.feature_names == ["pca0", "pca1"]
    assert_allclose(display.values, model[0].transform(X)[0])


@pytest.mark.parametrize("container", [list, pd.Series])
def test_the_words_of_a_text(container):
    documents = container(["good day", "bad day", "good good", "bad bad day"] * 5)
    model = make_pipeline(CountVectorizer(), GaussianBayes("diag")).fit(documents, [0, 1] * 10)
    display = EvidenceDisplay.from_estimator(model, documents, row=3)
    assert dict(zip(display.feature_names, display.values)) == {"bad": 2, "day": 1, "good": 0}


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (LogisticRegression(), {}, "no explain"),
        (HistogramNaiveBayes(), {"row": 300}, "row"),
        (HistogramNaiveBayes(), {"label": 7}, "unknown"),
        (HistogramNaiveBayes(), {"label": 1, "versus": 1}, "two classes"),
    ],
)
def test_bad_requests(model, options, cause):
    X, y = blobs()
    with pytest.raises(ValueError, match=cause):
        EvidenceDisplay.from_estimator(model.fit(X, y), X, **options)
