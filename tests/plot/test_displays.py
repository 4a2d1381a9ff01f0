import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.inspection import DecisionBoundaryDisplay

import sklearn_bayesdecision as bd

from ..reference import CLASSIFIERS, GAUSSIAN, MIXTURES, blobs, full_covariances


def test_roc_curves_share_an_axis_with_the_bayes_point_in_red():
    X, y = blobs(k=2)
    model = bd.MinimumRiskClassifier(bd.GaussianBayes(), costs={(1, 0): 3}).fit(X, y)
    first = bd.ROCDisplay.from_estimator(model, X, y, hull=True, interval=True)
    second = bd.ROCDisplay.from_predictions(y, X[:, 0], name="raw", ax=first.ax_)
    decided = model.predict(X)
    assert_allclose(first.point_.get_xydata()[0], [decided[y == 0].mean(), decided[y == 1].mean()])
    assert first.point_.get_color() == "red"
    assert first.line_.get_color() != second.line_.get_color()
    assert "95% CI" in first.line_.get_label()
    assert len(first.ax_.get_legend().get_texts()) == 3


def test_a_long_curve_is_thinned_without_changing_its_area():
    y = np.arange(500_000) % 2
    display = bd.ROCDisplay.from_predictions(y, np.random.default_rng(0).normal(y))
    fpr, tpr = display.line_.get_data()
    assert len(fpr) < 20_000
    assert np.diff(fpr) @ (tpr[1:] + tpr[:-1]) / 2 == pytest.approx(display.curve.auc, abs=1e-5)


@pytest.mark.parametrize("bands", [1, 5])
def test_segmentation_panels(bands):
    truth = np.tile(np.arange(40) // 20, (30, 1))
    image = np.random.default_rng(0).normal(truth, size=(bands, 30, 40))
    image[:, :9, :9] = -9999
    segmenter = bd.BlockSegmenter(patch_size=1, channel_axis=0, nodata=-9999, unlabeled=-1).fit(
        image, truth
    )
    display = bd.SegmentationDisplay.from_estimator(segmenter, image, truth)
    error = 1 - segmenter.score(image, truth)
    assert [ax.get_title() for ax in display.ax_] == [
        "Image",
        "Segmentation",
        "Posterior of class 1",
        f"Errors: {error:.2%}",
    ]
    assert_allclose(display.ax_[2].images[0].get_array(), segmenter.predict_proba(image)[..., 1])
    with pytest.raises(ValueError, match="size"):
        bd.SegmentationDisplay.from_predictions(truth, truth[1:])


@pytest.mark.parametrize("model", GAUSSIAN, ids=repr)
def test_ellipses_lie_one_deviation_out(model):
    X, y = blobs()
    X = pd.DataFrame(X, columns=list("abcd"))
    model = clone(model).fit(X, y)
    ax = bd.ClassDensityDisplay.from_estimator(model, X, y, features=("d", 1)).ax_
    rim = (
        ax.patches[0].get_patch_transform().transform([[1, 0], [0.6, 0.8], [0, 1]])
        - model.means_[0, [3, 1]]
    )
    covariance = full_covariances(model)[0][np.ix_([3, 1], [3, 1])]
    assert_allclose(np.einsum("ij,ji->i", rim, np.linalg.solve(covariance, rim.T)), 1)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("d", "b")


@pytest.mark.parametrize("model", [*GAUSSIAN, *MIXTURES], ids=repr)
def test_a_density_curve_integrates_to_one(model):
    x, density = (
        bd.ClassDensityDisplay.from_estimator(clone(model).fit(*blobs()), features=2)
        .ax_.lines[0]
        .get_data()
    )
    assert density.sum() * (x[1] - x[0]) == pytest.approx(1, abs=1e-3)


def test_histograms_integrate_to_one():
    X, y = blobs()
    for patch in bd.ClassDensityDisplay.from_predictions(y, X[:, 0]).ax_.patches:
        assert patch.get_data().values @ np.diff(patch.get_data().edges) == pytest.approx(1)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_scikit_learn_draws_our_boundaries(model):
    X, y = blobs(d=2, k=2)
    display = DecisionBoundaryDisplay.from_estimator(clone(model).fit(X, y), X, grid_resolution=20)
    assert display.response.min() < 0 < display.response.max()
