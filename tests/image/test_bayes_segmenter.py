import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_dilation, uniform_filter
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._image import (
    context,
    filter_bank,
    held_out,
    network,
    pixel_training,
    strays,
)

from .scenes import blobs, lines, strokes

IMAGE, TRUTH = blobs()
OTHER, OTHER_TRUTH = blobs(seed=1)


def fitted(image=IMAGE, mask=None, **options):
    mask = strokes(TRUTH) if mask is None else mask
    return bd.BayesSegmenter(**{"unlabeled": 0, **options}).fit(image, mask)


@pytest.fixture(scope="module")
def segmenter():
    return fitted()


@pytest.mark.parametrize("kind", [bd.BayesSegmenter, bd.BlockSegmenter])
def test_posteriors_are_calibrated_on_another_image(kind):
    (image, truth), (other, other_truth) = (blobs((192, 192), contrast=0.7, seed=s) for s in (0, 1))
    model = kind(unlabeled=0).fit(image, strokes(truth))
    truth, proba = model.labelled_pixels(other, other_truth, "predict_proba")
    confidence, is_right = proba.max(axis=1), model.classes_[proba.argmax(axis=1)] == truth
    for low, high in [(0.5, 0.75), (0.75, 0.95), (0.95, 1)]:
        own = (confidence > low) & (confidence <= high)
        assert confidence[own].mean() == pytest.approx(is_right[own].mean(), abs=0.06)
    assert is_right.mean() > 0.85


@pytest.mark.parametrize(("kind", "least"), [(bd.BayesSegmenter, 0.9), (bd.BlockSegmenter, 0.8)])
def test_thin_faint_lines_are_found(kind, least):
    report = kind().fit(*lines(0)).accuracy_report(*lines(1))
    assert min(report.recall[1], report.precision[1]) > least


def test_a_class_of_one_pixel_in_twenty_thousand_is_found():
    truth = np.pad(np.ones((2, 2), int), 140)
    assert_array_equal(bd.BayesSegmenter().fit(truth / 1000, truth).predict(truth / 1000), truth)


def test_textures_are_told_apart():
    photographs = [data.brick(), data.grass(), data.gravel()]
    truth = 1 + np.add.outer(np.arange(256) // 128, np.arange(256) // 86) % 3
    train, test = (np.choose(truth - 1, [p[s, s] for p in photographs]) for s in np.s_[:256, 256:])
    assert fitted(train, strokes(truth)).score(test, truth) > 0.95


def test_one_short_stroke_a_class_is_enough_but_not_for_certainty():
    truth = np.where(np.hypot(*np.ogrid[-48:48, -48:48]) < 30, 2, 1)
    image, mask = np.random.default_rng(0).normal(2 * truth), np.zeros_like(truth)
    mask[5, 5:25], mask[48, 40:60] = 1, 2
    model = fitted(image, mask)
    assert model.score(image, truth) > 0.96
    assert model.predict_proba(image).max() < 0.999


def test_sloppy_strokes_change_little(segmenter):
    mask = strokes(TRUTH)
    strayed = (mask == 1) & binary_dilation(mask == 2, np.ones((1, 3)), 3)
    assert strayed.sum() > 0.1 * (mask == 2).sum()
    sloppy = fitted(mask=np.where(strayed, 2, mask))
    assert sloppy.score(OTHER, OTHER_TRUTH) > segmenter.score(OTHER, OTHER_TRUTH) - 0.03


def test_look_alikes_that_differ_in_shape_are_not_taken_for_sloppiness(monkeypatch):
    (image, truth), spots = lines(0), (np.indices((160, 160)) % 32 < 7).all(axis=0)
    image += 2 * (spots & (truth == 1))
    labels = fitted(image, truth).predict(image)
    monkeypatch.setattr(strays, "_APART", np.inf)
    assert_array_equal(labels, fitted(image, truth).predict(image))
    assert np.mean(labels[spots] == truth[spots]) > 0.8


def test_a_correcting_stroke_mends_its_region():
    truth = np.where(np.indices((96, 144))[1] // 48 == 1, 2, 1)
    image = np.random.default_rng(0).normal(2.0 * (np.indices(truth.shape)[1] // 48))
    mask = strokes(truth) * (np.arange(144) < 96)
    assert np.mean(fitted(image, mask).predict(image)[:, 104:] == 1) < 0.05
    mask[40:42, 105:135] = 1
    assert np.mean(fitted(image, mask).predict(image)[:, 104:] == 1) > 0.85


@pytest.mark.parametrize("bands", [3, 150])
def test_bands_in_any_units_and_on_any_axis(bands):
    image, truth = blobs((64, 64), 4, bands, contrast=3 / bands**0.5)
    model = fitted(image, strokes(truth), channel_axis=-1)
    scaled = np.moveaxis(image * np.geomspace(1e-4, 1e5, bands) + 1e6, 2, 0)
    labels = fitted(scaled, strokes(truth), channel_axis=0).predict(scaled)
    assert model.score(image, truth) > 0.9
    assert np.mean(labels == model.predict(image)) > 0.99


def test_copied_and_constant_bands_add_nothing(segmenter):
    image = np.dstack([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 255)])
    assert np.mean(fitted(image, channel_axis=2).predict(image) == segmenter.predict(IMAGE)) > 0.99


def test_a_volume_uses_its_depth():
    volume, truth = blobs((24, 48, 48), contrast=0.8)
    whole = fitted(volume, strokes(truth), ndim=3)
    assert whole.predict_proba(volume).shape == (24, 48, 48, 2)
    assert whole.score(volume, truth) > fitted(volume, strokes(truth)).score(volume, truth) + 0.02


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (2, 2), (3, 5)])
def test_tiny_noiseless_images(shape):
    truth = 1 + (np.arange(np.prod(shape)).reshape(shape) >= np.prod(shape) // 2)
    assert_array_equal(fitted(truth, truth).predict(truth), truth)


def test_classes_of_one_pixel_and_text_labels():
    mask = np.full(TRUTH.shape, "")
    mask[np.unravel_index([IMAGE.argmin(), IMAGE.argmax()], mask.shape)] = "a", "b"
    model = fitted(mask=mask, unlabeled="")
    assert model.score(IMAGE, np.array(["", "a", "b"])[TRUTH]) > 0.8


def test_hot_pixels_and_an_undeclared_border_do_little_harm(segmenter):
    image, mask = IMAGE.copy(), strokes(TRUTH)
    image[::31, ::31] = 1e4
    assert segmenter.score(image, TRUTH) > 0.97
    image[:3] = -9999
    assert fitted(image, mask).score(OTHER, OTHER_TRUTH) > 0.96


def test_a_saturated_speck_does_not_set_the_normalized_range():
    image = OTHER.copy()
    image[:6, :6] = 4095
    assert fitted(normalize="image").score(image, OTHER_TRUTH) > 0.96


def test_a_wild_pixel_harms_only_its_surroundings(segmenter):
    image = OTHER.copy()
    image[0, 0] = 1e300
    proba = segmenter.predict_proba(image)
    assert_allclose(proba.sum(axis=2), 1)
    assert_allclose(proba[60:], segmenter.predict_proba(OTHER)[60:], atol=1e-5)
    assert fitted(image, strokes(OTHER_TRUTH)).score(IMAGE, TRUTH) > 0.93


@pytest.mark.parametrize(
    "estimator", [bd.GaussianBayes("tied"), DecisionTreeClassifier(max_depth=4), RidgeClassifier()]
)
def test_any_classifier_can_judge_the_features(estimator):
    model = fitted(estimator=estimator)
    assert type(model.estimator_) is type(estimator)
    assert log_loss(*model.labelled_pixels(OTHER, OTHER_TRUTH, "predict_proba")) < 0.2


def test_an_estimators_own_priors_are_kept():
    image, truth = blobs(contrast=0.5)
    shares = [
        np.mean(fitted(image, truth, estimator=bd.GaussianBayes(priors=p)).predict(image) == 2)
        for p in ([0.95, 0.05], [0.05, 0.95])
    ]
    assert shares[0] + 0.2 < shares[1]


class LocalMeans:
    halo = 2

    def transform(self, image):
        assert len(image) == 3
        return np.moveaxis(uniform_filter(image, (1, 5, 5)), 0, 2)


def test_features_of_ones_own_get_the_users_layout():
    image, truth = blobs(bands=3)
    image = np.moveaxis(image, 2, 0) + 1e6
    assert fitted(image, truth, features=LocalMeans(), channel_axis=0).score(image, truth) > 0.95


def test_costs_and_typicality_need_no_refit(segmenter):
    model, image = pickle.loads(pickle.dumps(segmenter)), OTHER.copy()
    costs = [[0, 1], [20, 0]]
    expected = 1 + bd.bayes_decision(model.predict_proba(image), costs=costs)
    assert_array_equal(model.set_params(costs=costs).predict(image), expected)
    image[10:30, 10:30] += 20
    assert_array_equal(model.set_params(min_typicality=1e-9).predict(image) == 0, image > 10)


def test_pixels_without_data_leave_their_neighbours_right():
    image = OTHER.copy()
    image[20:70, :40] = image[::7, ::5] = np.nan
    model = fitted(image, strokes(OTHER_TRUTH))
    assert_array_equal(model.predict(image) == 0, np.isnan(image))
    assert_allclose(model.predict_proba(image)[30, 30], model.priors_)
    assert model.score(image, OTHER_TRUTH) > 0.94
    assert not model.predict(image * np.nan).any()


def test_a_saved_model_outlives_the_constants(segmenter, monkeypatch):
    saved, expected = skops.io.dumps(segmenter), segmenter.predict_proba(OTHER)
    for module, name in [
        (filter_bank, "_TRUNCATE"),
        (context, "_TRUNCATE"),
        (pixel_training, "_CLIP"),
        (network, "_N_HIDDEN"),
        (held_out, "N_FOLDS"),
    ]:
        monkeypatch.setattr(module, name, 1)
    untrusted = skops.io.get_untrusted_types(data=saved)
    assert {name.split(".")[-1] for name in untrusted} == {"BayesSegmenter", "GaussianBayes"}
    assert_array_equal(skops.io.loads(saved, trusted=untrusted).predict_proba(OTHER), expected)


def test_a_fit_is_repeatable_and_needed(segmenter):
    with pytest.raises(NotFittedError):
        clone(segmenter).predict(IMAGE)
    assert_array_equal(fitted().predict_proba(OTHER), segmenter.predict_proba(OTHER))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ndim": 3}, "3 dimensions"),
        ({"spacing": (1, 0)}, "spacing"),
        ({"normalize": True}, "normalize"),
        ({"features": "sobel"}, "halo"),
        ({"max_pixels": 1}, "max_pixels"),
        ({"estimator": FixedThresholdClassifier(bd.GaussianBayes())}, "threshold"),
        ({"costs": np.eye(3)}, "costs"),
    ],
)
def test_a_bad_parameter_leaves_the_fit_as_it_was(segmenter, options, cause):
    model = pickle.loads(pickle.dumps(segmenter))
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(OTHER, strokes(OTHER_TRUTH))
    model.set_params(**segmenter.get_params())
    assert_array_equal(model.predict_proba(IMAGE), segmenter.predict_proba(IMAGE))
