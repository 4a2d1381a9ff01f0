from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

from sklearn_bayesdecision import GaussianBayes, multiclass_auc

from ..reference import blobs, pair_counting_auc


def votes(n=200, k=4):
    """Labels in classes of unequal size, probabilities with ties, and weights."""
    rng = np.random.default_rng(0)
    y = rng.choice(k, n, p=np.arange(1, k + 1) / sum(range(k + 1)))
    counts = rng.multinomial(20, (1 + np.eye(k)[y] / 2) / (k + 0.5))
    return y, (counts + 1) / (20 + k), rng.integers(0, 4, n)


@pytest.mark.parametrize("n", [60, 1500])
@pytest.mark.parametrize(
    ("method", "average"),
    [("ovr", a) for a in ("macro", "weighted", "micro", None)]
    + [("ovo", a) for a in ("macro", "weighted")],
)
def test_agrees_with_scikit_learn(n, method, average):
    y, proba, weights = votes(n)
    options = {"method": method, "average": average}
    expected = roc_auc_score(y, proba, multi_class=method, average=average)
    assert_allclose(multiclass_auc(y, proba, **options), expected)
    assert_allclose(multiclass_auc(y.tolist(), logit(proba).astype("f4"), **options), expected)
    assert_allclose(
        multiclass_auc(y, proba, sample_weight=weights, **options),
        multiclass_auc(y.repeat(weights), proba.repeat(weights, axis=0), **options),
    )


def test_each_pair_against_counting():
    y, scores, _ = votes(80)
    scores[:3] = np.inf
    areas = multiclass_auc(y, scores, method="ovo", average=None)
    for i, j in combinations(range(4), 2):
        rows = (y == i) | (y == j)
        both = [
            pair_counting_auc(y[rows] == k, scores[rows, k], np.ones(rows.sum())) for k in (i, j)
        ]
        assert areas[i, j] == areas[j, i] == pytest.approx(np.mean(both))


@pytest.mark.parametrize("max_fpr", [None, 0.2])
@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_two_classes_indicators_and_partial_areas(average, max_fpr):
    y, proba, weights = votes()
    options = {"average": average, "max_fpr": max_fpr, "sample_weight": weights}
    overlapping = np.eye(4, dtype=int)[y] | np.eye(4, dtype=int)[y[::-1]]
    for case in [(np.where(y == 3, "b", "a"), proba[:, 3]), (overlapping, proba)]:
        assert multiclass_auc(*case, **options) == pytest.approx(roc_auc_score(*case, **options))


def test_columns_go_by_label():
    y, proba, _ = votes()
    names, order = np.array(list("abcd")), [2, 0, 3, 1]
    expected = multiclass_auc(y, proba)
    shuffled = pd.DataFrame(proba[:, order], columns=names[order])
    assert multiclass_auc(names[y], shuffled) == pytest.approx(expected)
    assert multiclass_auc(y, proba[:, order], labels=order) == pytest.approx(expected)


def test_a_class_with_no_rows_is_left_out():
    y, proba, _ = votes()
    y, proba = y[y != 1], proba[y != 1]
    others = proba[:, [0, 2, 3]]
    with pytest.warns(UndefinedMetricWarning, match=r"\[1\]"):
        assert multiclass_auc(y, proba, labels=range(4)) == multiclass_auc(y, others)
    by_pairs = multiclass_auc(y, proba, labels=range(4), method="ovo")
    assert by_pairs == multiclass_auc(y, others, method="ovo")


def test_a_fold_with_one_class_has_no_auc():
    with pytest.warns(UndefinedMetricWarning, match="one class"):
        assert np.isnan(multiclass_auc(["a", "a"], [0.2, 0.7]))


def test_the_mean_over_rows():
    y, proba, weights = votes(40)
    case, options = (np.eye(4)[y], proba), {"average": "samples", "sample_weight": weights}
    assert multiclass_auc(*case, **options) == pytest.approx(roc_auc_score(*case, **options))


@pytest.mark.parametrize("k", [2, 3])
def test_as_a_scorer(k):
    scorer = make_scorer(multiclass_auc, response_method="decision_function")
    ours, theirs = (
        cross_val_score(GaussianBayes(), *blobs(k=k), scoring=s) for s in (scorer, "roc_auc_ovr")
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("y", "scores", "options", "cause"),
    [
        ([0, 1, 2], np.eye(3)[:, :2], {}, "scores 2 classes"),
        ([0, 1, 2], [0, 1, 2], {}, "a column for each class"),
        ([0, 1, 2], np.eye(3), {"labels": [0, 1, 3]}, r"\[2\]"),
        ([0, 1, 1], np.eye(3), {"labels": [0, 1, 1]}, "once"),
        ([0, 1], np.eye(3), {}, "2 rows"),
        ([0, 1, 2], np.eye(3), {"sample_weight": [0, 0, 0]}, "zero"),
        ([0, 1, 2], np.diag([1, 1, np.nan]), {}, "NaN"),
        ([0, 1, 2], np.diag([1, 1, np.nan]), {"method": "ovo"}, "NaN"),
        ([0, 1, 2], np.eye(3), {"method": "ovo", "average": "micro"}, "average"),
        ([0, 1, 2], np.eye(3), {"method": "ovo", "max_fpr": 0.5}, "max_fpr"),
        ([0, 1, 2], np.eye(3), {"max_fpr": 2}, "max_fpr"),
    ],
)
def test_bad_input(y, scores, options, cause):
    with pytest.raises(ValueError, match=cause):
        multiclass_auc(y, scores, **options)
