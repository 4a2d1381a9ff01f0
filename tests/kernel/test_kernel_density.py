import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from sklearn.datasets import make_moons
from sklearn.metrics import log_loss
from sklearn.neighbors import KernelDensity
from sklearn.utils import estimator_checks

from sklearn_bayesdecision import KernelDensityBayes, StackedBayes
from sklearn_bayesdecision._data.rows import Table
from sklearn_bayesdecision._kernel.evidence import revealed_evidence
from sklearn_bayesdecision._kernel.sample import draw_observations

from ..reference import blobs

X, y = make_moons(300, noise=0.2, random_state=0)
X_TEST, Y_TEST = make_moons(500, noise=0.2, random_state=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", [KernelDensityBayes(), StackedBayes()], ids=repr)
def test_the_whole_estimator_suite_passes(model):
    results = estimator_checks.check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


def test_weighted_densities_are_scikit_learns_on_standardised_columns():
    weights, scale = np.random.default_rng(0).random(len(y)), X.std(axis=0)
    model = KernelDensityBayes(0.3).fit(X, y, weights)
    assert_allclose(model.scale_, scale)
    for k, ours in enumerate(model.class_log_likelihood(X_TEST).T):
        peer = KernelDensity(bandwidth=0.3).fit(X[y == k] / scale, sample_weight=weights[y == k])
        assert_allclose(ours, peer.score_samples(X_TEST / scale) - np.log(scale).sum(), atol=1e-7)


def test_missing_values_are_integrated_out_at_fit_and_prediction():
    gaps, rows = X.copy(), X_TEST[:20].copy()
    gaps[::5, 0] = rows[::2, 1] = np.nan
    mean, scale = np.nanmean(gaps, axis=0), np.nanstd(gaps, axis=0)
    widths = scale * np.sqrt(0.3**2 + np.isnan(gaps))
    terms = norm.logpdf(rows[:, None], np.where(np.isnan(gaps), mean, gaps), widths)
    kernels = np.nansum(terms, axis=2)
    expected = [logsumexp(kernels[:, y == k], axis=1) - np.log(150) for k in (0, 1)]
    assert_allclose(KernelDensityBayes(0.3).fit(gaps, y).class_log_likelihood(rows).T, expected)


def test_the_automatic_bandwidth_is_near_the_best_on_new_rows():
    def loss(bandwidth):
        return log_loss(Y_TEST, KernelDensityBayes(bandwidth).fit(X, y).predict_proba(X_TEST))

    assert loss("auto") < 1.15 * min(map(loss, np.geomspace(0.05, 2, 12)))


def test_units_constants_copies_and_containers_change_nothing():
    expected = KernelDensityBayes().fit(X, y).predict_proba(X_TEST)
    for change, labels in [
        (lambda A: A * [1e-200, 1e200], y),
        (lambda A: np.column_stack([A + 1e3, np.full(len(A), len(A))]), y),
        (sparse.csr_array, y),
        (lambda A: da.from_array(A, chunks=70), y),
        (lambda A: np.tile(A, (3, 1)) if A is X else A, np.tile(y, 3)),
    ]:
        model = pickle.loads(pickle.dumps(KernelDensityBayes().fit(change(X), labels)))
        assert_allclose(model.predict_proba(change(X_TEST)), expected, atol=1e-9)


def test_a_gross_outlier_does_no_harm_and_a_far_row_gets_a_posterior():
    model = KernelDensityBayes().fit(np.vstack([X, [-9999, 0]]), np.append(y, 0))
    assert model.score(X_TEST, Y_TEST) > KernelDensityBayes().fit(X, y).score(X_TEST, Y_TEST) - 0.01
    assert_allclose(model.predict_proba([[1e300, 0], [40, 40]]).sum(axis=1), 1)


def test_max_rows_bounds_the_model_and_keeps_the_priors():
    many, labels = make_moons((8000, 400), noise=0.2, random_state=2)
    model = KernelDensityBayes(max_rows=400).fit(many, labels)
    assert len(pickle.dumps(model)) < 15_000
    assert_allclose(model.priors_, np.bincount(labels) / len(labels))
    assert model.score(many, labels) > 0.98


def test_evidence_adds_up_and_a_missing_value_adds_nothing():
    rows, labels = blobs(120, 5, 3)
    model = KernelDensityBayes().fit(rows, labels)
    rows[::3, 1] = rows[1] = np.nan
    evidence = model.explain(rows[:20])
    scores = evidence.sum(axis=2) + model.explain_baseline_
    assert_allclose(softmax(scores, axis=1), model.predict_proba(rows[:20]), atol=1e-10)
    assert not evidence.swapaxes(1, 2)[np.isnan(rows[:20])].any()


def test_two_interacting_columns_share_their_product_equally():
    def scores(rows):
        score = 3 * rows[:, 0] + rows[:, 1] * rows[:, 2]
        return np.array([-score, score])

    row, silent = np.array([[1.0, 2, 5]]), np.zeros((1, 3), dtype=bool)
    evidence = revealed_evidence(scores, row, np.zeros(3), silent, np.arange(3), 2)
    assert_allclose(evidence[:, 1, 0], [3, 5, 5])


def test_the_sample_is_the_same_in_any_order_and_favours_rare_classes():
    rows = np.random.default_rng(0).normal(size=(3000, 3))
    codes = np.repeat([0, 1], [2980, 20])
    first = draw_observations(Table(rows, codes, None, 2), 300, 0)
    second = draw_observations(Table(rows[::-1], codes[::-1], None, 2), 300, 0)
    assert_array_equal(first.X, second.X)
    assert first.sizes[1] == 20
    assert 290 <= len(first.X) <= 300


@pytest.mark.parametrize(("n_values", "n_observations"), [(3, 600), (10**6, 200)])
def test_repeats_are_observations_only_where_chance_explains_them(n_values, n_observations):
    rows = np.random.default_rng(0).integers(n_values, size=(200, 2)).repeat(3, axis=0)
    codes = (rows[:, 0] % 2).astype(np.uint8)
    assert len(draw_observations(Table(rows, codes, None, 2), 1000, 0).X) == n_observations


@pytest.mark.parametrize("name", ["bandwidth", "priors", "max_rows", "random_state"])
def test_a_nonsense_parameter_is_refused(name):
    with pytest.raises(ValueError, match=f"{name}|nonsense"):
        KernelDensityBayes(**{name: "nonsense"}).fit(X, y)
