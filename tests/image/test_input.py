"""Images and masks that would give wrong answers silently. Both segmenters share these checks."""

import io
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data
from sklearn.metrics import (
    classification_report,
    cohen_kappa_score,
    confusion_matrix,
    jaccard_score,
)

import sklearn_bayesdecision as bd

from .scenes import blobs, strokes

IMAGE, TRUTH = blobs((64, 64), contrast=4)
COLOUR = blobs((64, 64), bands=3, contrast=4)[0]
DISC = np.where(np.hypot(*np.ogrid[-32:32, -32:32]) < 20, 255, 0).astype(np.uint8)


def quick(**options):
    return bd.BlockSegmenter(patch_size=1, smoothing=0, **options)


@pytest.mark.parametrize(
    ("stored", "nodata"),
    [
        (-3.4028235e38, -3.4028235e38),
        (-3.4028235e38, -3.40282e38),
        (-9999.9, -9999.9),
        (1e20, 1e20),
        (-np.inf, -np.inf),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nodata_survives_a_cast(stored, nodata, dtype):
    image = IMAGE.astype("f4")
    image[:10] = stored
    image = image.astype(dtype)
    labels = quick(nodata=nodata, unlabeled=0).fit(image, TRUTH).predict(image)
    assert_array_equal(labels == 0, np.indices(TRUTH.shape)[0] < 10)


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", -9999), ("i2", 0.5), ("f4", -1.7e308)])
def test_a_nodata_that_the_dtype_cannot_hold(dtype, nodata):
    with pytest.raises(ValueError, match="cannot occur"):
        quick(nodata=nodata).fit(abs(IMAGE).astype(dtype), TRUTH)


def as_jpeg(mask, quality):
    Image.fromarray(mask).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def resized(mask, method, side=32):
    small = Image.fromarray(mask).resize((side, side), Image.NEAREST)
    return np.asarray(small.resize((64, 64), method))


@pytest.mark.parametrize(
    "mask",
    [
        as_jpeg(DISC, 50),
        as_jpeg(DISC, 95),
        resized(DISC, Image.BILINEAR),
        resized(DISC, Image.BICUBIC, 20),
        np.asarray(Image.fromarray(DISC).rotate(20, Image.BILINEAR)),
        resized(np.pad(np.full((30, 30), 255, np.uint8), 17), Image.BILINEAR),
        resized(DISC, Image.BILINEAR) / 255,
    ],
)
@pytest.mark.parametrize("unlabeled", [None, 0])
def test_a_blended_mask_is_refused(mask, unlabeled):
    with pytest.raises(ValueError, match="JPEG"):
        bd.BayesSegmenter(unlabeled=unlabeled).fit(IMAGE, mask)


def test_thin_layers_and_scattered_points_are_not_blends():
    rows = np.indices(TRUTH.shape)[0]
    points = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, 20 * (rows // 6 + 1), 0)
    for mask in (rows.clip(30, 40), points, np.where(rows % 5, 0, rows)):
        assert len(quick(unlabeled=0).fit(IMAGE, mask).classes_) >= 11


@pytest.mark.parametrize("channel_axis", [None, -1])
def test_a_colour_mask_is_not_a_stack(channel_axis):
    mask = np.array([[0, 0, 0], [255, 0, 0], [0, 128, 0]], np.uint8)[TRUTH]
    with pytest.raises(ValueError, match="one label for each pixel"):
        quick(channel_axis=channel_axis).fit(COLOUR, mask)


def test_a_band_without_data_is_named():
    image = COLOUR.copy()
    image[..., 2] = np.nan
    model = quick(channel_axis=-1, unlabeled=0).fit(COLOUR, TRUTH)
    with pytest.warns(UserWarning, match="band 2"):
        model.predict(image)
    with pytest.raises(ValueError, match="band 2"):
        model.fit(image, TRUTH)


def test_a_class_labelled_only_over_no_data_is_named():
    image, mask = IMAGE.copy(), TRUTH.copy()
    image[:5], mask[:5] = np.nan, 7
    with pytest.warns(UserWarning, match=r"\[7\] are labelled only"):
        quick().fit(image, mask)
    with pytest.raises(ValueError, match=r"\[7\] are labelled only"):
        quick().fit(image, np.where(mask == 7, 7, 1))


@pytest.mark.parametrize("model", [quick(), bd.BayesSegmenter()], ids=repr)
def test_floats_on_another_scale(model):
    unit = 0.4 + IMAGE / 20
    for trained, given in [(unit, 255 * unit), (255 * unit, unit)]:
        with pytest.raises(ValueError, match="different scales"):
            model.fit(trained, TRUTH).predict(given)
    with pytest.raises(ValueError, match="different scales"):
        model.fit([unit, 255 * unit], [TRUTH, TRUTH])


@pytest.mark.parametrize("kind", [bd.BayesSegmenter, bd.BlockSegmenter])
def test_brightness_and_gain_are_noticed_or_normalized(kind):
    image = 100 + 10 * IMAGE
    plain, normalizing = (kind(normalize=n).fit(image, TRUTH) for n in (None, "image"))
    for changed in (image + 30, image - 30, 2 * image, image / 2):
        with pytest.warns(UserWarning, match='far outside.*normalize="image"'):
            plain.predict(changed)
        assert_allclose(
            normalizing.predict_proba(changed), normalizing.predict_proba(image), atol=1e-4
        )
    with warnings.catch_warnings(action="error"):
        for k in (1, 2):
            plain.predict(image[k == TRUTH][:900].reshape(30, 30))
    with pytest.raises(ValueError, match="fit again"):
        plain.set_params(normalize="image").predict(image)


def test_a_mask_in_other_labels_is_not_scored():
    model = quick().fit(IMAGE, TRUTH == 2)
    assert model.score(IMAGE, TRUTH - 1) > 0.95
    with pytest.raises(ValueError, match="not among the classes"):
        model.score(IMAGE, 255 * (TRUTH == 2))
    with pytest.warns(UserWarning, match="count as errors"):
        model.score(IMAGE, TRUTH)


@pytest.mark.parametrize("kind", [bd.BayesSegmenter, bd.BlockSegmenter])
def test_a_stroke_that_overshoots_does_not_take_over(kind):
    image, mask = data.immunohistochemistry()[np.r_[76:124, 376:424]], np.zeros((96, 512), np.uint8)
    mask[24, 20:170], mask[72, 170:310] = 1, 2
    report = kind(unlabeled=0, channel_axis=-1).fit(image, mask).accuracy_report(image, mask)
    assert report.recall.min() > 0.7


def test_accuracy_is_assessed_over_labelled_pixels_with_data():
    image, truth = blobs((64, 64), 3)
    image[:, :9] = np.nan
    mask, model = strokes(truth), quick(unlabeled=0).fit(image, truth)
    kept = (mask > 0) & ~np.isnan(image)
    pairs, report = (truth[kept], model.predict(image)[kept]), model.accuracy_report(image, mask)
    assert_array_equal(model.labelled_pixels(image, mask), pairs)
    assert_array_equal(
        bd.pixel_scorer(confusion_matrix)(model, image, mask), confusion_matrix(*pairs)
    )
    assert_array_equal(report.confusion, confusion_matrix(*pairs))
    assert_allclose(report.iou, jaccard_score(*pairs, average=None))
    assert report.kappa == pytest.approx(cohen_kappa_score(*pairs))
    figures = bd.pixel_scorer(classification_report, output_dict=True)(model, image, mask)["3"]
    own = report.precision[2], report.recall[2], report.f1[2], report.support[2]
    assert_allclose(own, list(figures.values()))
    rejecting = quick(unlabeled=np.nan, min_typicality=0.2).fit(image, truth)
    n_rejected = np.isnan(rejecting.predict(image)[:, 9:]).sum()
    assert rejecting.accuracy_report(image, truth).confusion[:, 3].sum() == n_rejected > 0
    assert f"accuracy {model.score(image, mask):.4f}" in str(report)
