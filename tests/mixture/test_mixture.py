import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from sklearn_bayesdecision import GaussianBayes, GaussianMixtureBayes

from ..reference import KINDS, blobs, marginal_log_density, shifted_classes, with_holes

each_kind = pytest.mark.parametrize("kind", KINDS)


def clusters(n=3000):
    X, cluster = blobs(n, 3, 4)
    return X + 5 * np.eye(4, 3)[cluster], cluster % 2


@each_kind
def test_reaches_the_optimum_of_scikit_learn(kind):
    X, y = clusters()
    options = {"covariance_type": kind, "random_state": 0, "tol": 1e-9}
    ours = GaussianMixtureBayes(2, **options).fit(X, y)
    for k in (0, 1):
        peer = GaussianMixture(2, **options).fit(X[y == k])
        assert_allclose(
            ours.class_log_likelihood(X[y == k])[:, k], peer.score_samples(X[y == k]), atol=1e-3
        )
        assert ours.covariances_[k].shape == peer.covariances_.shape


@each_kind
def test_holes_are_integrated_out_of_each_component(kind):
    X, y = clusters(6000)
    holed = with_holes(X, 0.15)
    model = GaussianMixtureBayes(2, covariance_type=kind, random_state=0, tol=1e-6).fit(holed, y)
    covariances = model.covariances_[1]
    covariances = (
        covariances[:, :, None] * np.eye(3)
        if kind == "diag"
        else np.broadcast_to(covariances, (2, 3, 3))
    )
    densities = [
        marginal_log_density(holed[:99], *pair) for pair in zip(model.means_[1], covariances)
    ]
    assert_allclose(
        model.class_log_likelihood(holed[:99])[:, 1],
        logsumexp(densities, axis=0, b=model.weights_[1][:, None]),
        atol=1e-10,
    )
    complete = GaussianMixtureBayes(2, covariance_type=kind, random_state=0).fit(X, y)
    own = [m.class_log_likelihood(X)[np.arange(len(y)), y].mean() for m in (model, complete)]
    assert own[0] > own[1] - 0.005


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_one_component_is_a_gaussian(kind):
    X, y = blobs()
    assert_allclose(
        GaussianMixtureBayes(1, covariance_type=kind).fit(X, y).predict_proba(X),
        GaussianBayes(kind).fit(X, y).predict_proba(X),
        atol=1e-5,
    )


@each_kind
def test_digits_with_their_flat_pixels(kind):
    X, y = load_digits(return_X_y=True)
    model = GaussianMixtureBayes(covariance_type=kind, random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > (0.92 if kind == "diag" else 0.95)


def test_more_components_than_distinct_rows():
    model = GaussianMixtureBayes(5).fit([[0.0], [0.0], [1.0], [9.0]], [0, 0, 0, 1])
    assert_allclose(model.weights_.sum(axis=1), 1)
    assert_allclose((model.weights_ * model.means_[:, :, 0]).sum(axis=1), [1 / 3, 9])
    assert_array_equal(np.count_nonzero(model.weights_, axis=1), [2, 1])
    assert np.isfinite(model.covariances_).all()
    assert_array_equal(model.predict([[0.5], [8.0]]), [0, 1])


def test_the_seed_decides_and_more_starts_do_no_worse():
    X, y = blobs(600, 2, 2)
    fits = [
        GaussianMixtureBayes(5, random_state=s, n_init=n).fit(X, y)
        for s, n in [(0, 1), (0, 1), (1, 1), (0, 6)]
    ]
    own = [m.class_log_likelihood(X)[np.arange(600), y].mean() for m in fits]
    assert own[0] == own[1] != own[2]
    assert own[3] >= own[0]


def test_progress_and_failure_to_converge(capsys):
    with pytest.warns(ConvergenceWarning, match=r"classes \[0, 1\]"):
        model = GaussianMixtureBayes(max_iter=2, tol=0, verbose=1).fit(*clusters())
    assert (model.converged_, model.n_iter_) == (False, 2)
    assert capsys.readouterr().out.count("log likelihood") == 4


def test_the_sign_of_a_column_does_not_matter():
    X, y = blobs(400)
    a, b = (
        GaussianMixtureBayes(3, random_state=0).fit(x, y).predict_proba(x)
        for x in (X, X * [-1, 1, 1, -3])
    )
    assert_allclose(a, b, atol=1e-9)


def test_separate_clusters_get_their_shares():
    X, y = shifted_classes([400, 200, 300], 2, 20)
    model = GaussianMixtureBayes(2, random_state=0).fit(X, y == 2)
    assert_allclose(np.sort(model.weights_[0]), [1 / 3, 2 / 3], atol=1e-9)


@each_kind
@pytest.mark.parametrize("columns", ["counts", "one-hot", "spikes"])
def test_components_do_not_collapse_on_equal_values(kind, columns):
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.poisson(0.4 + 0.5 * y[:, None], (3000, 6))
    if columns == "one-hot":
        X = np.c_[np.eye(3)[X.clip(0, 2)].reshape(3000, -1), rng.normal(y)]
    elif columns == "spikes":
        X = (X > 0) * rng.gamma(4, size=X.shape)
    models = GaussianMixtureBayes(covariance_type=kind, random_state=0), GaussianBayes()
    mixture, single = (m.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for m in models)
    assert mixture > single - 0.02
