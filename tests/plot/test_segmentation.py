from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._image import predictor, preview

from ..image.scenes import blobs, strokes


def texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_many_classes_have_distinct_colours_and_a_legend_clear_of_the_map():
    labels = np.arange(400).reshape(20, 20) // 20
    names = [f"_crop ${k}$" for k in range(20)]
    display = bd.SegmentationDisplay.from_predictions(labels, labels, class_names=names)
    display.figure_.canvas.draw()
    legend = display.ax_[1].get_legend()
    colours = [np.array(to_rgb(patch.get_facecolor())) for patch in legend.get_patches()]
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 0.2
    assert texts(display.ax_[1])[3] == r"_crop \$3\$"
    box = legend.get_window_extent()
    assert box.y0 >= 0
    assert not any(box.overlaps(ax.get_window_extent()) for ax in display.ax_)


def test_colours_opacity_bands_and_strokes():
    image, truth = blobs((32, 32), bands=5)
    options = {"colors": {2: "red"}, "opacity": 0.2, "bands": 4, "strokes": strokes(truth)}
    display = bd.SegmentationDisplay.from_predictions(image, truth, channel_axis=2, **options)
    (picture, drawn), layer = display.ax_[0].images, display.ax_[1].images[1].get_array()
    assert np.corrcoef(picture.get_array()[..., 0].ravel(), image[..., 4].ravel())[0, 1] > 0.99
    assert_array_equal(drawn.get_array()[..., 3] > 0, strokes(truth) > 0)
    assert (layer[truth == 2] == [255, 0, 0, 51]).all()
    with pytest.raises(ValueError, match="bands"):
        bd.SegmentationDisplay.from_predictions(image, truth, channel_axis=2, bands=(0, 5, 1))


def test_a_large_image_is_segmented_once_and_drawn_small(monkeypatch):
    image, truth = blobs((100, 130))
    image[:20, :20] = np.nan
    segmenter = bd.BayesSegmenter(unlabeled=0, costs={(2, 1): 5}).fit(image, truth)
    monkeypatch.setattr(preview, "_LONGEST_SIDE", 50)
    monkeypatch.setattr(predictor, "tile_side", lambda *_: 70)
    labels, scored, score = segmenter.predict(image), [], predictor.TiledPredictor.score
    title = f"Errors: {1 - segmenter.score(image, truth):.2%}"
    monkeypatch.setattr(predictor.TiledPredictor, "score", lambda *a: scored.append(a) or score(*a))
    display = bd.SegmentationDisplay.from_estimator(segmenter, image, truth, strokes=truth)
    assert len(scored) == 4
    assert_array_equal(display.prediction, labels[::3, ::3])
    assert_array_equal(display.ax_[2].images[0].get_array().mask, np.isnan(image[::3, ::3]))
    assert texts(display.ax_[1]) == ["1", "2", "no data"]
    given = bd.SegmentationDisplay.from_predictions(image, labels, truth, unlabeled=0)
    assert display.ax_[-1].get_title() == given.ax_[-1].get_title() == title


def test_a_slice_of_a_volume():
    volume, truth = blobs((10, 20, 30))
    segmenter = bd.BayesSegmenter(ndim=3, spacing=(3, 1, 1)).fit(volume, truth)
    options = {"slice_axis": 1, "slice_index": 4}
    display = bd.SegmentationDisplay.from_estimator(segmenter, volume, **options)
    proba = segmenter.predict_proba(volume)
    given = bd.SegmentationDisplay.from_predictions(volume, truth, proba=proba, **options)
    assert display.ax_[0].get_aspect() == 3
    for drawn in (display, given):
        assert_allclose(drawn.ax_[2].images[0].get_array(), proba[:, 4, :, 1], atol=1e-4)


def test_a_segmenters_density_is_drawn_in_the_units_of_its_pixels():
    image, truth = blobs((40, 40), bands=2)
    image = (3000 + 100 * image).astype(np.uint16)
    segmenter = bd.BlockSegmenter(patch_size=1, channel_axis=2, smoothing=0).fit(image, truth)
    table = image.reshape(-1, 2), truth.ravel()
    for arguments in [
        (segmenter, image, truth),
        (segmenter, *table),
        (segmenter.estimator_, *table),
    ]:
        ax = bd.ClassDensityDisplay.from_estimator(*arguments).ax_
        assert_allclose(ax.patches[0].center, image[truth == 1].mean(axis=0))
        assert_allclose(ax.collections[0].get_offsets().mean(axis=0), ax.patches[0].center)


def test_densities_have_the_models_tails_and_plain_labels():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.repeat(["_a", "$b$"], 100)
    ax = plt.subplots()[1]
    for tails in ("gaussian", 3):
        model = bd.GaussianBayes(tails=tails).fit(X, y)
        bd.ClassDensityDisplay.from_estimator(model, features=1, ax=ax)
    assert ax.lines[2].get_ydata()[0] > 10 * ax.lines[0].get_ydata()[0]
    assert texts(ax) == [r"\$b\$", "_a"]
