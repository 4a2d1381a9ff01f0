import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from sklearn_bayesdecision import GaussianBayes, LeastSquaresLinearClassifier, ROCTransformer

from ..reference import blobs


def rates(positive, scores):
    return np.array(
        [[np.mean(scores[~positive] >= s), np.mean(scores[positive] >= s)] for s in scores]
    )


def test_columns_as_scores():
    X, y = blobs(90)
    X = X.round(1)
    for label, options in [(2, {}), (0, {"pos_label": 0})]:
        roc = ROCTransformer(**options).fit(X, y)
        assert_allclose(roc.auc_, [roc_auc_score(y == label, column) for column in X.T])
        assert_allclose(roc.transform(X), np.hstack([rates(y == label, column) for column in X.T]))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (GaussianBayes(), "predict_proba"),
        (RandomForestClassifier(8, random_state=0), "predict_proba"),
        (LeastSquaresLinearClassifier(), "decision_function"),
    ],
)
@pytest.mark.parametrize("k", [2, 3])
def test_curves_are_out_of_fold(model, method, k):
    X, y = blobs(k=k)
    scores = cross_val_predict(model, X, y, method=method).reshape(300, -1)
    expected = [roc_auc_score(y == c, scores[:, c - k]) for c in range(k)[1 if k == 2 else 0 :]]
    assert_allclose(ROCTransformer(model).fit(X, y).auc_, expected, atol=1e-12)


def test_a_memoriser_looks_perfect_only_without_folds():
    X, y = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2
    model = KNeighborsClassifier(1)
    assert ROCTransformer(model).fit(X, y).auc_[0] < 0.6
    assert ROCTransformer(model, cv=None).fit(X, y).auc_[0] == 1
    assert ROCTransformer(FrozenEstimator(model.fit(X, y))).fit(X, y).auc_[0] == 1


@pytest.mark.parametrize("k", [2, 3])
def test_saturated_probabilities_are_still_ranked(k):
    y = np.arange(300) % k
    X = np.random.default_rng(0).normal(5.0 * y)[:, None]
    model = FrozenEstimator(GaussianBayes("tied").fit(X, y))
    assert np.isinf(logit(model.predict_proba(X + 1000))).all()
    assert ROCTransformer(model).fit(X + 1000, y).auc_[-1] > 0.99


def test_a_row_finds_its_own_point_in_any_batch():
    X, y = blobs(100, 30, 2)
    roc = ROCTransformer(GaussianBayes(), cv=None, pos_label=0).fit(X, y)
    expected = rates(y == 0, -roc.estimator_.decision_function(X))
    assert_allclose(np.vstack([roc.transform(row[None]) for row in X]), expected)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("n_rare", [1, 3])
def test_a_rare_class(n_rare):
    X, y = blobs(k=2)
    X[:n_rare], y[:n_rare] = X[:n_rare] + 20, 2
    assert ROCTransformer(GaussianBayes()).fit(X, y).auc_[2] == 1


def test_decisions_at_values_or_quantiles():
    X, y = np.arange(100.0)[:, None], np.arange(100) % 2
    assert_array_equal(
        ROCTransformer(output="decisions", thresholds=[10, 95.5]).fit_transform(X, y),
        np.greater_equal(X, [10, 95.5]),
    )
    assert_array_equal(
        ROCTransformer(output="decisions", thresholds=3).fit_transform(X, y).sum(axis=0),
        [75, 50, 25],
    )


def test_sure_votes_keep_finite_thresholds():
    curve = ROCTransformer(KNeighborsClassifier(1)).fit(*blobs(k=2)).curves_[0]
    assert curve.at_threshold(curve.at_fpr(0).threshold).fpr == 0


@pytest.mark.parametrize("model", [None, SVC(kernel="linear")])
def test_sparse_input(model):
    X, y = blobs(60, k=2)
    X = X.clip(0)
    sparse = ROCTransformer(model).fit_transform(coo_matrix(X), y)
    assert_allclose(sparse, ROCTransformer(model).fit_transform(X, y))


def test_pairwise_margins_are_refused():
    with pytest.raises(ValueError, match="ovr"):
        ROCTransformer(SVC(decision_function_shape="ovo")).fit(*blobs())
