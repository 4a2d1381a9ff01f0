import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull
from scipy.stats import norm
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB

from sklearn_bayesdecision import GaussianBayes, class_score, compare_auc, roc_sweep

from ..reference import blobs, pair_counting_auc

scores_with_ties = st.sampled_from([-np.inf, -1.0, 0.0, 0.5, 3.0, np.inf])


def noisy(n=200, decimals=1, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.35
    return y, rng.normal(y).round(decimals)


@given(st.lists(st.tuples(st.booleans(), scores_with_ties, st.integers(0, 3)), max_size=40))
def test_the_auc_counts_pairs_and_weights_are_repeats(rows):
    y, scores, weights = map(np.array, zip((True, 0.0, 2), (False, 0.5, 2), *rows))
    weighted, repeated = (
        roc_sweep(y, scores, sample_weight=weights),
        roc_sweep(y.repeat(weights), scores.repeat(weights)),
    )
    assert weighted.auc == pytest.approx(pair_counting_auc(y, scores, weights))
    assert_array_equal(weighted.thresholds, repeated.thresholds)
    assert_allclose([weighted.fpr, weighted.tpr], [repeated.fpr, repeated.tpr])
    assert weighted.auc_variance == pytest.approx(repeated.auc_variance)


@pytest.mark.parametrize(("n", "decimals"), [(50, 1), (400_000, 0), (400_000, 4), (400_000, 15)])
@pytest.mark.parametrize("weighted", [False, True])
def test_agrees_with_scikit_learn(n, decimals, weighted):
    y, scores = noisy(n, decimals)
    weights = np.random.default_rng(1).random(n) + 0.1 if weighted else None
    curve = roc_sweep(y, scores, sample_weight=weights)
    fpr, tpr, thresholds = roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)
    assert_array_equal(curve.thresholds, thresholds)
    assert_allclose([curve.fpr, curve.tpr], [fpr, tpr], atol=1e-11)
    expected = roc_auc_score(y, scores, sample_weight=weights, max_fpr=0.3)
    assert curve.partial_auc(0.3, standardized=True) == pytest.approx(expected)
    assert curve.partial_auc(1) == pytest.approx(curve.auc)


def test_images_dtypes_and_labels():
    y, scores = noisy()
    scores = (10 * scores + 100).round()
    expected = roc_sweep(y, scores).auc
    assert (
        roc_sweep(y.reshape(10, 20), np.asfortranarray(scores.reshape(10, 20), np.uint8)).auc
        == expected
    )
    assert roc_sweep(2 * y - 1, scores.tolist()).auc == expected
    assert roc_sweep(np.where(y, "ill", "well"), scores, pos_label="ill").auc == expected


@pytest.mark.parametrize(
    ("y", "scores", "options", "cause"),
    [
        (["a", "b"], [0, 1], {}, "pos_label"),
        ([1, 2], [0, 1], {}, "pos_label"),
        ([0, 1], [0, 1], {"pos_label": 2}, "unknown"),
        ([1, 1], [0, 1], {}, "one class"),
        ([0, 1], [0, 1], {"sample_weight": [0, 1]}, "one class"),
        ([0, 1], [0, np.nan], {}, "NaN"),
        ([0, 1], [[0, 1], [1, 0]], {}, "shape"),
    ],
)
def test_bad_input(y, scores, options, cause):
    with pytest.raises(ValueError, match=cause):
        roc_sweep(y, scores, **options)


def test_operating_points_beat_every_other_threshold():
    y, scores = noisy()
    curve = roc_sweep(np.where(y, "p", "n"), scores, pos_label="p")
    fpr, tpr = curve.fpr, curve.tpr
    for t in (-np.inf, -0.33, 0.5, 99):
        assert curve.at_threshold(t) == (t, np.mean(scores[~y] >= t), np.mean(scores[y] >= t))
    for limit in (0, 0.1, fpr[9], 1):
        point = curve.at_fpr(limit)
        assert (point.tpr, point.fpr) == (tpr[fpr <= limit].max(), fpr[tpr == point.tpr].min())
    point = curve.at_equal_error()
    assert abs(point.fpr + point.tpr - 1) == abs(fpr + tpr - 1).min()
    risks = [np.mean(7 * (y & (scores < t)) + (~y & (scores >= t))) for t in curve.thresholds]
    for costs in ([[0, 1], [7, 0]], {("p", "n"): 7}):
        assert curve.at_min_risk(costs).threshold == curve.thresholds[np.argmin(risks)]
    assert (
        curve.at_min_risk(priors=[0.9, 0.1]).threshold
        == curve.thresholds[np.argmin(0.9 * fpr - 0.1 * tpr)]
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_hull_is_qhulls(seed):
    curve = roc_sweep(*noisy(300, 3, seed))
    points = np.c_[np.r_[curve.fpr, 1], np.r_[curve.tpr, 0]]
    corners = np.sort(ConvexHull(points).vertices)[:-1]
    assert_array_equal(curve.convex_hull().thresholds, curve.thresholds[corners])


def test_a_threshold_plugs_into_scikit_learn():
    X, y = blobs(k=2)
    model = GaussianBayes().fit(X, y)
    point = roc_sweep(y, model.decision_function(X)).at_fpr(0.05)
    fixed = FixedThresholdClassifier(
        FrozenEstimator(model), threshold=point.threshold, response_method="decision_function"
    )
    decided = fixed.fit(X, y).predict(X)
    assert (decided[y == 0].mean(), decided[y == 1].mean()) == (point.fpr, point.tpr)


def test_delong_on_six_scores():
    curve = roc_sweep([1, 1, 1, 0, 0, 0], [2, 4, 6, 1, 3, 5])
    assert (curve.auc, curve.auc_variance) == pytest.approx((2 / 3, 2 / 27))
    assert curve.auc_interval(method="delong") == pytest.approx(
        (2 / 3 - norm.ppf(0.975) * np.sqrt(2 / 27), 1)
    )


def test_compare_auc_against_the_table_of_pairs():
    y, a = noisy()
    b = (a + noisy(seed=1)[1]).round(1)
    gap = np.subtract(*((s[y][:, None] > s[~y]) + 0.5 * (s[y][:, None] == s[~y]) for s in (a, b)))
    variance = sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1))
    z = gap.mean() / np.sqrt(variance)
    assert compare_auc(y, a, b, method="delong") == pytest.approx(
        (gap.mean(), z, 2 * norm.sf(abs(z)))
    )
    assert compare_auc(y, a, np.exp(a)) == (0, 0, 1)


def test_the_interval_covers_and_the_test_holds_its_size():
    rng, y, truth = np.random.default_rng(0), np.arange(300) < 120, norm.cdf(1 / np.sqrt(2))
    covered = rejected = 0
    for _ in range(2000):
        a, b = y + (rng.normal(size=300) + rng.normal(size=(2, 300))) / np.sqrt(2)
        low, high = roc_sweep(y, a).auc_interval()
        covered += low <= truth <= high
        rejected += compare_auc(y, a, b).pvalue < 0.05
    assert covered / 2000 == pytest.approx(0.95, abs=0.015)
    assert rejected / 2000 == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("auc", [0.7, 0.9, 0.98])
def test_the_level_holds_with_ten_positives(auc):
    rng, y = np.random.default_rng(1), np.arange(110) < 10
    covered = rejected = 0
    for _ in range(500):
        a, b = rng.normal(y * norm.ppf(auc) * np.sqrt(2), size=(2, 110))
        low, high = roc_sweep(y, a).auc_interval()
        covered += low <= auc <= high
        rejected += compare_auc(y, a, b).pvalue < 0.05
    assert covered / 500 > 0.93
    assert rejected / 500 < 0.06


def test_four_rows_prove_nothing():
    y, scores = [0, 0, 1, 1], np.arange(4)
    assert compare_auc(y, scores, -scores).pvalue > 0.25
    low, high = roc_sweep(y, scores).auc_interval()
    assert low < 0.75
    assert high == 1


def test_the_methods_agree_on_many_rows():
    y, a = noisy(20_000)
    b, curve = a + noisy(20_000, seed=1)[1] / 8, roc_sweep(y, a)
    assert curve.auc_interval() == pytest.approx(curve.auc_interval(method="delong"), abs=2e-4)
    plain = compare_auc(y, a, b, method="delong")
    assert compare_auc(y, a, b).statistic == pytest.approx(plain.statistic, rel=0.01)


@pytest.mark.parametrize("model", [GaussianBayes(), GaussianNB(), RidgeClassifier()], ids=repr)
@pytest.mark.parametrize("labels", [["bad", "good"], ["bad", "fair", "good"]])
def test_class_score_ranks_whichever_class_is_named(model, labels):
    X, codes = blobs(k=len(labels))
    y = np.array(labels)[codes]
    model.fit(X, y)
    for label in ("bad", "good"):
        scores = class_score(model, X, label)
        assert scores[model.predict(X) == label].mean() > scores.mean()
        assert roc_sweep(y, scores, pos_label=label).auc > 0.7


@pytest.mark.parametrize("labels", [["bad", "good"], [False, True], [0, 1]])
def test_min_risk_goes_by_label(labels):
    y, scores = noisy()
    positive, negative = labels
    curve = roc_sweep(np.where(y, positive, negative), scores, pos_label=positive)
    costs = pd.DataFrame([[0, 7], [1, 0]], index=labels, columns=labels)
    assert curve.at_min_risk(costs) == curve.at_min_risk([[0, 1], [7, 0]])
    priors = pd.Series([0.1, 0.9], index=labels)
    assert curve.at_min_risk(priors=priors) == curve.at_min_risk(priors=[0.9, 0.1])


def test_priors_of_every_class_apply_to_one_against_the_rest():
    X, y = blobs(300)
    curve = roc_sweep(y, class_score(GaussianNB().fit(X, y), X, 1), pos_label=1)
    by_label = curve.at_min_risk(priors=pd.Series({2: 0.01, 1: 0.98, 0: 0.01}))
    assert by_label == curve.at_min_risk(priors=[0.02, 0.98]) != curve.at_min_risk()
