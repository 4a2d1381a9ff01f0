import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from scipy.stats import chi2, norm
from skimage import data
from sklearn.covariance import oas
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from sklearn_bayesdecision import GaussianBayes, LeastSquaresLinearClassifier, PatchExtractor

from ..reference import KINDS, blobs, full_covariances, gaussian_log_likelihood, gaussian_proba

QDA_DDOF = int(tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9))
PEERS = {
    "full": QuadraticDiscriminantAnalysis(),
    "tied": LinearDiscriminantAnalysis(solver="lsqr"),
    "diag": GaussianNB(var_smoothing=0),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
@pytest.mark.parametrize(
    "shape",
    [(300, 1, 2), (300, 4, 3), (90_000, 7, 2), (20_000, 37, 12), (9000, 3, 300), (3000, 270, 3)],
)
def test_agrees_with_scikit_learn(kind, shape):
    X, y = blobs(*shape)
    ours = GaussianBayes(kind, ddof=QDA_DDOF if kind == "full" else 0).fit(X, y)
    peer = PEERS[kind].fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), rtol=0, atol=1e-9)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert not ours.shrinkage_.any()


@each_kind
@pytest.mark.parametrize("ddof", [0, 1])
def test_covariances_follow_the_formulas(kind, ddof):
    X, y = blobs(100)
    counts = np.bincount(y)
    own = np.array([np.cov(X[y == k].T, ddof=ddof) for k in range(3)])
    pooled = np.average(own, axis=0, weights=counts - ddof)
    blended = pooled if kind == "tied" else 0.7 * own + 0.3 * pooled
    size = np.mean(np.einsum("...ii->...i", blended) / pooled.diagonal(), axis=-1)
    target = size[..., None, None] * np.diag(pooled.diagonal())
    expected = (0.8 * blended + 0.2 * target) * (np.eye(4) if kind == "diag" else 1)
    model = GaussianBayes(kind, pooling=0.3, shrinkage=0.2, ddof=ddof, priors=[0.7, 0.2, 0.1]).fit(
        X, y
    )
    assert_allclose(full_covariances(model), np.broadcast_to(expected, (3, 4, 4)))
    assert_allclose(model.means_, [X[y == k].mean(axis=0) for k in range(3)])
    assert_allclose(model.class_log_likelihood(X), gaussian_log_likelihood(model, X))
    assert_allclose(
        model.predict_joint_log_proba(X), model.class_log_likelihood(X) + np.log([0.7, 0.2, 0.1])
    )
    assert_allclose(model.predict_proba(X), gaussian_proba(model, X))
    assert_allclose(expit(model.decision_function(X)), model.predict_proba(X), rtol=1e-12)


def test_oas_is_that_of_the_standardised_rows():
    X, y = blobs(60, 8, 2)
    X += X[:, :1]
    scale = np.sqrt(np.mean([X[y == k].var(axis=0) for k in (0, 1)], axis=0))
    expected = [oas(X[y == k] / scale)[1] for k in (0, 1)]
    assert_allclose(GaussianBayes(shrinkage="oas").fit(X, y).shrinkage_, expected)


def test_automatic_shrinkage_fades_with_no_cliff():
    X, y = blobs(400, 10, 2)
    shares = []
    for n in range(5, 33):
        rows = np.r_[np.flatnonzero(y == 0)[:n], np.flatnonzero(y == 1)]
        auto, whole = (
            GaussianBayes(shrinkage=s).fit(X[rows], y[rows]).shrinkage_ for s in ("auto", "oas")
        )
        assert auto[1] == 0
        shares.append(auto[0] / whole[0])
    assert_allclose(shares, np.interp(range(5, 33), [11, 30], [1, 0]), atol=1e-12)


def test_wide_data_is_scored_by_the_reported_covariances():
    X, y = blobs(30, 50, 3)
    model, fresh = GaussianBayes().fit(X, y), blobs(20, 50, 3, seed=1)[0]
    assert_allclose(model.class_log_likelihood(fresh), gaussian_log_likelihood(model, fresh))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_no_shrinkage_on_singular_data_names_the_remedy(kind):
    X, y = blobs(12, 20, 2)
    whose = "class 'a'" if kind == "full" else "all classes"
    with pytest.raises(ValueError, match=f"{whose}.*shrinkage='auto'"):
        GaussianBayes(kind, shrinkage=0.0).fit(X, np.array(["a", "b"])[y])


def test_fits_the_tables_that_qda_refuses():
    assert cross_val_score(GaussianBayes(), *load_breast_cancer(return_X_y=True)).mean() > 0.95
    folds = StratifiedKFold(shuffle=True, random_state=0)
    assert cross_val_score(GaussianBayes(), *load_digits(return_X_y=True), cv=folds).mean() > 0.975
    blocks = [PatchExtractor(stride=8).transform(photo) for photo in (data.brick(), data.grass())]
    X, y = np.vstack(blocks), np.repeat([0, 1], len(blocks[0]))
    forced = QuadraticDiscriminantAnalysis(tol=0).fit(X, y)
    assert_allclose(
        GaussianBayes(ddof=QDA_DDOF).fit(X, y).predict_proba(X), forced.predict_proba(X), atol=1e-8
    )


def test_priors_in_every_form():
    X, y = blobs()
    labels = np.array(["c", "a", "b"])[y]
    listed = GaussianBayes(priors=[0.5, 0.5, 0.0]).fit(X, labels)
    mapped = GaussianBayes(priors={"c": 0.0, "b": 0.5, "a": 0.5}).fit(X, labels)
    assert_array_equal(listed.predict_proba(X), mapped.predict_proba(X))
    assert not listed.predict_proba(X)[:, 2].any()
    assert_allclose(GaussianBayes(priors="uniform").fit(X[5:], y[5:]).priors_, 1 / 3)


@pytest.mark.parametrize(
    "priors",
    [
        [0.5, 0.5],
        [0.5, 0.5, 0.5],
        [1.5, -0.5, 0],
        [np.nan, 0.5, 0.5],
        {0: 1.0},
        {0: 0.5, 1: 0.5, 7: 0},
    ],
)
def test_bad_priors(priors):
    with pytest.raises(ValueError, match="priors"):
        GaussianBayes(priors=priors).fit(*blobs())


def test_the_tied_posterior_is_logistic_and_points_the_way_of_least_squares():
    X, y = blobs(301, k=2)
    tied, lda = GaussianBayes("tied").fit(X, y), PEERS["tied"].fit(X, y)
    assert_allclose(tied.coef_, lda.coef_)
    assert_allclose(tied.intercept_, lda.intercept_)
    assert_allclose(tied.predict_proba(X)[:, 1], expit(X @ tied.coef_[0] + tied.intercept_))
    ratios = tied.coef_ / LeastSquaresLinearClassifier().fit(X, y).coef_
    assert_allclose(ratios, abs(ratios[0, 0]))
    assert not hasattr(GaussianBayes().fit(X, y), "coef_")


def test_tied_coefficients_of_many_classes():
    X, y = blobs()
    model = GaussianBayes("tied").fit(X, y)
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, axis=1), model.predict_proba(X))


@each_kind
def test_mahalanobis_and_typicality(kind):
    X, y = blobs()
    model = GaussianBayes(kind).fit(np.c_[X, np.ones(300)], y)
    pairs = zip(model.means_[:, :4], full_covariances(model)[:, :4, :4])
    expected = np.hstack([cdist(X, [m], "mahalanobis", VI=np.linalg.inv(c)) ** 2 for m, c in pairs])
    assert_allclose(model.mahalanobis(np.c_[X, X[:, 0]]), expected)
    assert_allclose(model.typicality(np.c_[X, X[:, 0]]), chi2.sf(expected, 4))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_transform_is_fishers_projection(kind):
    X, y = blobs(400, 5, 4)
    ours = GaussianBayes(kind).fit(X, y).transform(X)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).transform(X)
    assert_allclose(abs(ours), abs(theirs - theirs.mean(axis=0)), atol=1e-9)
    assert (ours[y == 3].mean(axis=0) > 0).all()
    flipped = X * [-1, 1e5, 1, -1e-5, 1]
    assert_allclose(GaussianBayes(kind).fit(flipped, y).transform(flipped), ours, atol=1e-9)


@each_kind
def test_samples_follow_the_model(kind):
    model = GaussianBayes(kind, priors=[0.5, 0.3, 0.2]).fit(*blobs())
    refit = GaussianBayes(kind).fit(*model.sample(100_000, random_state=0))
    assert_allclose(refit.priors_, model.priors_, atol=0.01)
    assert_allclose(refit.means_, model.means_, atol=0.04)
    assert_allclose(refit.covariances_, model.covariances_, atol=0.06)
    assert_array_equal(model.sample(5, 1)[0], model.sample(5, 1)[0])


def test_sampled_error_matches_the_closed_form_and_stays_under_the_bound():
    covariance, gap = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([1.5, -1.0])
    model = GaussianBayes.from_parameters([[0, 0], gap], covariance, covariance_type="tied")
    distance = gap @ np.linalg.solve(covariance, gap)
    error = 1 - model.score(*model.sample(200_000, random_state=0))
    assert error == pytest.approx(norm.cdf(-np.sqrt(distance) / 2), abs=0.003)
    assert model.error_bound() == pytest.approx(np.exp(-distance / 8) / 2)
    assert error < model.error_bound()


@pytest.mark.parametrize(
    ("kind", "covariances"), [("full", [[[1]], [[4]], [[9]]]), ("diag", [[1], [4], [9]])]
)
def test_bhattacharyya_is_the_overlap_integral(kind, covariances):
    model = GaussianBayes.from_parameters([[0], [3], [-9]], covariances, covariance_type=kind)
    x = np.linspace(-60, 60, 24_001)
    roots = np.sqrt(norm.pdf(x, [[0], [3], [-9]], [[1], [2], [3]]))
    assert_allclose(model.bhattacharyya(), -np.log(roots @ roots.T * (x[1] - x[0])), atol=1e-9)
    assert 1 - model.score(*model.sample(20_000, 0)) < model.error_bound()


def test_from_parameters_sorts_the_classes():
    model = GaussianBayes.from_parameters(
        [[0], [9]], [[[1]], [[4]]], priors=[0.9, 0.1], classes=["z", "a"]
    )
    assert_array_equal(model.predict([[0], [9]]), ["z", "a"])
    assert_allclose(model.priors_, [0.1, 0.9])
    assert_allclose(model.covariances_.ravel(), [4, 1])
    with pytest.raises(ValueError, match="no rows"):
        model.partial_fit([[1.0]], ["a"])


@pytest.mark.parametrize(
    "covariance", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[0, 0], [0, 1]], [1, 1]]
)
def test_from_parameters_refuses_bad_covariances(covariance):
    with pytest.raises(ValueError, match="covariances must"):
        GaussianBayes.from_parameters([[0, 0], [1, 1]], covariance, covariance_type="tied")


def test_grid_search_over_the_covariance_type():
    X, y = blobs(600, k=2)
    X[y == 1, 0] += 3 * X[y == 1, 1]
    search = GridSearchCV(GaussianBayes(), {"covariance_type": KINDS}).fit(X, y)
    assert search.best_params_ == {"covariance_type": "full"}


def test_log_odds_rank_rows_whose_posteriors_round_to_one():
    model = GaussianBayes.from_parameters([[0], [1], [2]], [[1]], covariance_type="tied")
    assert_allclose(model.decision_function([[100], [5000]])[:, 2], [98.5, 4998.5])
    assert_allclose(model.decision_function([[0.5]])[0, :2], -np.log1p(np.exp(-1)))


@pytest.mark.parametrize("n_components", [None, 2])
def test_the_projection_is_described_as_in_lda(n_components):
    X, y = blobs(403, 5, 4)
    ours = GaussianBayes("tied", n_components=n_components).fit(X, y)
    lda = LinearDiscriminantAnalysis(n_components=n_components).fit(X, y)
    assert_allclose(ours.explained_variance_ratio_, lda.explained_variance_ratio_)
    assert_allclose(ours.xbar_, lda.xbar_)
    assert_allclose(abs(ours.scalings_), abs(lda.scalings_), rtol=0.01)  # LDA may divide by n - K
    assert_allclose(ours.transform(X), (X - ours.xbar_) @ ours.scalings_[:, :n_components])
    assert len(ours.get_feature_names_out()) == (n_components or 3)
    with pytest.raises(ValueError, match="n_components cannot be larger"):
        GaussianBayes("tied", n_components=4).fit(X, y)
