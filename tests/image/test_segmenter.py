import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from scipy.special import log_softmax, softmax
from skimage import data
from sklearn.base import clone
from sklearn.metrics import average_precision_score, jaccard_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._base import steps_of
from sklearn_bayesdecision._image import block_scores, predictor, sampling

from ..reference import GAUSSIAN, KINDS, MIXTURES, response


def scene(shape=(60, 70), k=2, bands=None, seed=0):
    truth = np.add.outer(np.arange(shape[0]), np.arange(shape[1])) * k // sum(shape)
    level = truth if bands is None else truth[..., None].repeat(bands, axis=2)
    return np.random.default_rng(seed).normal(level, 1 + level / 2), truth


@pytest.mark.parametrize(
    "model", [*GAUSSIAN, *MIXTURES, bd.LeastSquaresLinearClassifier()], ids=repr
)
@settings(max_examples=10)
@given(
    st.tuples(st.integers(2, 6), st.integers(1, 6)),
    st.sampled_from("CF"),
    st.integers(1, 3),
    st.integers(2, 4),
    st.sampled_from([0, 2, None]),
    st.sampled_from([0, 2.0]),
)
def test_the_fused_path_agrees_with_the_patch_matrix(
    model, size, order, bands, k, n_kept, smoothing
):
    image, truth = scene((40, 45), k, bands)
    image += 1000 * np.arange(bands)
    front = [] if n_kept == 0 else [bd.ZigZagDCT(size, n_coefficients=n_kept, order=order)]
    options = {"patch_size": size, "order": order, "channel_axis": -1, "smoothing": smoothing}
    fused = bd.BlockSegmenter(make_pipeline(*front, model), **options).fit(image, truth)
    plain = bd.BlockSegmenter.from_fitted(
        make_pipeline(FunctionTransformer(), fused.estimator_), **options
    )
    with pytest.MonkeyPatch.context() as patch:
        if steps_of(fused.estimator_)[-1].discriminant().closed_form():
            patch.delattr(block_scores.BlockModel, "_rows")
        fast = fused.decision_function(image), fused.predict(image)
    assert_allclose(fast[0], plain.decision_function(image), rtol=0, atol=1e-8)
    assert_array_equal(fast[1], plain.predict(image))


@pytest.mark.parametrize(
    "model",
    [
        bd.GaussianBayes(),
        bd.HistogramNaiveBayes(),
        DecisionTreeClassifier(max_depth=4, random_state=0),
        SVC(),
    ],
    ids=repr,
)
def test_without_smoothing_a_pixel_gets_its_blocks_answer(model):
    image, truth = scene((30, 35), 3)
    blocks = bd.PatchExtractor().transform(image)
    direct = clone(model).fit(blocks, bd.PatchExtractor().labels(truth))
    segmenter = bd.BlockSegmenter(model, smoothing=0).fit(image, truth)
    assert_array_equal(segmenter.predict(image)[4:-3, 4:-3].ravel(), direct.predict(blocks))
    if hasattr(model, "predict_proba"):
        assert_allclose(
            segmenter.predict_proba(image)[4:-3, 4:-3].reshape(-1, 3),
            direct.predict_proba(blocks),
            atol=1e-10,
        )


def test_pixels_too_large_for_the_fused_path():
    image, truth = scene()
    segmenter = bd.BlockSegmenter(smoothing=0).fit(image, truth)
    image[30, 30] = 1e200
    expected = segmenter.estimator_.predict_proba(bd.PatchExtractor().transform(image))
    assert_allclose(segmenter.predict_proba(image)[4:-3, 4:-3].reshape(-1, 2), expected, atol=1e-10)
    assert_allclose(segmenter.set_params(smoothing=2).predict_proba(image).sum(axis=2), 1)


def test_smoothing_against_loops():
    image, truth = scene((24, 26), 3)
    segmenter = bd.BlockSegmenter(patch_size=4, smoothing=0).fit(image, truth)
    log_priors = np.log(segmenter.estimator_.priors_)
    evidence = log_softmax(np.log(segmenter.predict_proba(image)) - log_priors, axis=2).clip(-5)
    blurred, norm = (
        gaussian_filter(a, (2, 2, 0), mode="constant", truncate=2.5)
        for a in (evidence, np.ones_like(evidence))
    )
    proba = softmax((1 + 2 * np.pi * 2**2 / 16) * blurred / norm + log_priors, axis=2)
    blocks = bd.PatchExtractor(4, padding="symmetric").transform(image).reshape(24, 26, 4, 4)
    weights = sum(np.square(np.diff(blocks, axis=axis)).sum(axis=(2, 3)) for axis in (2, 3)) ** -2
    expected = np.empty_like(proba)
    for i, j in np.ndindex(24, 26):
        covering = np.s_[max(i - 1, 0) : i + 3, max(j - 1, 0) : j + 3]
        expected[i, j] = np.average(
            proba[covering].reshape(-1, 3), axis=0, weights=weights[covering].ravel()
        )
    assert_allclose(segmenter.set_params(smoothing=2).predict_proba(image), expected)


@pytest.mark.parametrize("size", [(8, 8), (3, 5), (1, 1)])
def test_tiles_leave_no_seams(size, monkeypatch):
    image, truth = scene((130, 120), 3)
    image[np.random.default_rng(0).random(image.shape) < 0.01] = image[40:90, 30:77] = np.nan
    segmenter = bd.BlockSegmenter(patch_size=size, smoothing=3, max_patches=None)
    whole = segmenter.fit(image, truth).predict_proba(image)
    for module in (predictor, sampling):
        monkeypatch.setattr(module, "tile_side", lambda *_: 19)
    assert_allclose(segmenter.fit(image, truth).predict_proba(image), whole, atol=1e-10)


def test_scribbles_segment_a_mosaic_of_other_pixels():
    photographs = [data.brick(), data.grass(), data.gravel()]
    truth = np.add.outer(np.arange(256) // 128, np.arange(256) // 86) % 3
    scribbles = np.full((3, 256, 256), 255, np.uint8)
    for k in range(3):
        scribbles[k, 20:240:40, 10:240] = k
    segmenter = bd.BlockSegmenter(unlabeled=255).fit(
        [p[:256, :256] for p in photographs], scribbles
    )
    mosaic = np.choose(truth, [p[256:, 256:] for p in photographs])
    assert segmenter.predict(mosaic).dtype == np.uint8
    assert segmenter.score(mosaic, truth) > 0.95
    assert (
        segmenter.score(mosaic, truth)
        > segmenter.set_params(smoothing=0).score(mosaic, truth) + 0.03
    )


def test_land_cover_from_a_memory_map(tmp_path):
    image, truth = scene(k=3, bands=9)
    raster = np.moveaxis(3000 + 100 * image, 2, 0).astype(np.uint16)
    np.save(tmp_path / "raster.npy", raster)
    mapped, names = (
        np.load(tmp_path / "raster.npy", mmap_mode="r"),
        np.array(["sea", "town", "wood"])[truth],
    )
    segmenter = bd.BlockSegmenter(patch_size=(1, 1), channel_axis=0, smoothing=0).fit(mapped, names)
    pixels = raster.reshape(9, -1).T
    assert_array_equal(
        segmenter.predict(mapped).ravel(),
        bd.GaussianBayes().fit(pixels, names.ravel()).predict(pixels),
    )
    assert_array_equal(segmenter.predict(raster / 65535), segmenter.predict(mapped))
    with pytest.raises(ValueError, match="different scales"):
        segmenter.predict(raster.astype(np.float32))
    with pytest.raises(ValueError, match="different scales"):
        segmenter.fit(raster.astype(np.float32), names).predict(raster)


def test_the_bands_units_do_not_matter():
    image, truth = scene(bands=2)
    a, b = (
        bd.BlockSegmenter(patch_size=3, channel_axis=2).fit(x, truth).predict_proba(x)
        for x in (image, image * [1e-4, 1e5])
    )
    assert_allclose(a, b, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The classes")
def test_pixels_without_data_however_they_are_marked():
    image, truth = scene((90, 90))
    hole = np.zeros(truth.shape, bool)
    hole[20:50, :30] = True
    results = []
    for marked, nodata in [
        (np.where(hole, np.nan, image), None),
        (np.where(hole, -9999, image), -9999),
        (np.ma.array(image, mask=hole), None),
    ]:
        segmenter = bd.BlockSegmenter(unlabeled=9, nodata=nodata).fit(
            marked, np.where(hole, 5, truth)
        )
        assert_array_equal(segmenter.predict(marked) == 9, hole)
        assert (
            segmenter.score(marked, truth)
            == np.mean((segmenter.predict(marked) == truth)[~hole])
            > 0.95
        )
        results.append(segmenter.predict_proba(marked))
    assert_allclose(results[1:], [results[0]] * 2)
    assert_allclose(results[0][30, 5], segmenter.estimator_.priors_)
    with pytest.raises(ValueError, match="Set unlabeled"):
        segmenter.set_params(unlabeled=None).predict(marked)


def test_a_zero_in_one_band_of_a_photograph_is_a_colour():
    image = np.random.default_rng(0).integers(0, 4, (30, 30, 3), dtype=np.uint8)
    segmenter = bd.BlockSegmenter(patch_size=1, channel_axis=2, nodata=0, unlabeled=-1).fit(
        image, image[..., 0] > 1
    )
    assert_array_equal(segmenter.predict(image) == -1, ~image.any(axis=2))


@pytest.mark.parametrize(
    "model", [bd.GaussianBayes(), make_pipeline(bd.ZigZagDCT(4), MIXTURES[0])], ids=repr
)
def test_what_no_class_explains_is_unlabeled(model):
    image, truth = scene()
    segmenter = bd.BlockSegmenter(model, patch_size=4, unlabeled=-1, min_typicality=1e-9).fit(
        image, truth
    )
    assert (segmenter.predict(image) >= 0).all()
    image[10:30, 10:30] += 50
    assert (segmenter.predict(image)[10:30, 10:30] == -1).all()


def test_costs_apply_to_the_smoothed_posteriors():
    image, truth = scene(k=3)
    costs = [[0, 1, 1], [30, 0, 9], [1, 1, 0]]
    segmenter = bd.BlockSegmenter(patch_size=2, costs=costs).fit(image, truth)
    assert_array_equal(
        segmenter.predict(image), bd.bayes_decision(segmenter.predict_proba(image), costs=costs)
    )
    wrapped = bd.BlockSegmenter(
        bd.MinimumRiskClassifier(bd.GaussianBayes(), costs=costs), patch_size=2
    )
    assert_array_equal(wrapped.fit(image, truth).predict(image), segmenter.predict(image))


def test_smoothing_keeps_a_small_faint_class_and_survives_large_costs():
    truth = np.zeros((120, 120), int)
    truth[40:80, 40:80] = 1
    image = np.random.default_rng(0).normal(0.7 * truth)
    segmenter = bd.BlockSegmenter(patch_size=1, smoothing=3).fit(image, truth)
    assert jaccard_score(truth.ravel(), segmenter.predict(image).ravel()) > 0.8
    image, truth = scene()
    assert bd.BlockSegmenter(costs={(1, 0): 1e4}).fit(image, truth).score(image, truth) > 0.8


def test_a_pixel_scorer_follows_pos_label():
    segmenter = bd.BlockSegmenter().fit(*scene())
    for method in ("predict_proba", "decision_function"):
        scorer = bd.pixel_scorer(average_precision_score, response_method=method, pos_label=0)
        assert scorer(make_pipeline(FunctionTransformer(), segmenter), *scene()) > 0.99


def test_eight_bit_values_in_sixteen_bits_are_another_scale():
    image, truth = scene()
    image = (20 * image + 100).astype(np.uint8)
    with pytest.raises(ValueError, match="different scales"):
        bd.BlockSegmenter().fit(image, truth).predict(image.astype(np.uint16))


def test_subsampling_keeps_the_priors_and_the_rare_classes():
    image, truth = scene((200, 200))
    truth[100, 100:103], truth[0, :5] = 2, 3
    fits = [
        bd.BlockSegmenter(DecisionTreeClassifier(random_state=0), max_patches=1000).fit(
            image, truth
        )
        for _ in "ab"
    ]
    tree = fits[0].estimator_.tree_
    assert tree.n_node_samples[0] == 1000
    assert_allclose(tree.value[0, 0], [0.5, 0.5, 0.003, 0.005], rtol=0.03)
    assert_array_equal(tree.threshold, fits[1].estimator_.tree_.threshold)


def test_lists_stacks_and_searches():
    images, masks = zip(*(scene((40 + i, 50), seed=i) for i in range(4)))
    scorers = {
        "accuracy": None,
        "jaccard": bd.pixel_scorer(jaccard_score),
        "auc": bd.pixel_scorer(roc_auc_score, response_method="predict_proba"),
    }
    for scorer in scorers.values():
        search = GridSearchCV(
            bd.BlockSegmenter(bd.GaussianBayes()),
            {"estimator__covariance_type": KINDS},
            cv=2,
            scoring=scorer,
        )
        assert search.fit(list(images), list(masks)).best_score_ > 0.88
    best = search.best_estimator_
    assert [p.shape for p in best.predict(images)] == [m.shape for m in masks]
    assert_array_equal(best.predict(np.stack([images[0]] * 2))[1], best.predict(images[0]))
    assert scorers["jaccard"](best, images[0], masks[0]) == jaccard_score(
        masks[0].ravel(), best.predict(images[0]).ravel()
    )


def test_a_wrapped_model_survives_clone_and_fit():
    image, truth = scene()
    segmenter = bd.BlockSegmenter.from_fitted(bd.BlockSegmenter().fit(image, truth).estimator_)
    for copy in (clone(segmenter), clone(segmenter).fit(image, 1 - truth)):
        assert_array_equal(response(copy, image), response(segmenter, image))


def test_progress(capsys):
    image, truth = scene()
    bd.BlockSegmenter(verbose=True).fit(image, truth).predict(image)
    assert "1/1 tiles" in capsys.readouterr().err


IMAGE, TRUTH = scene()


@pytest.mark.parametrize(
    ("options", "image", "mask", "cause"),
    [
        ({}, IMAGE, TRUTH[1:], "mask of its own shape"),
        ({}, IMAGE[:5], TRUTH[:5], "smaller than the patch"),
        ({}, np.dstack([IMAGE] * 3), TRUTH, "channel_axis"),
        ({"patch_size": 1}, np.dstack([IMAGE] * 3), TRUTH, "channel_axis"),
        ({}, IMAGE, 0 * TRUTH, "one class"),
        ({}, IMAGE, IMAGE, "continuous"),
        ({}, IMAGE + np.inf, TRUTH, "infinity"),
        ({"unlabeled": 0}, IMAGE, 0 * TRUTH, "no labelled pixel"),
        ({"estimator": FixedThresholdClassifier(bd.GaussianBayes())}, IMAGE, TRUTH, "threshold"),
        ({"smoothing": -1}, IMAGE, TRUTH, "smoothing"),
        ({"costs": np.eye(3)}, IMAGE, TRUTH, "costs"),
        ({"min_typicality": 0.1}, IMAGE, TRUTH, "unlabeled"),
        ({"min_typicality": 0.1, "estimator": SVC()}, IMAGE, TRUTH, "Gaussian"),
        (
            {"estimator": make_pipeline(bd.ZigZagDCT(4), bd.GaussianBayes())},
            IMAGE,
            TRUTH,
            "ZigZagDCT",
        ),
        (
            {"estimator": make_pipeline(bd.ZigZagDCT(order="F"), bd.GaussianBayes())},
            IMAGE,
            TRUTH,
            "ZigZagDCT",
        ),
    ],
)
def test_bad_input_leaves_the_fit_as_it_was(options, image, mask, cause):
    segmenter = bd.BlockSegmenter().fit(IMAGE, TRUTH)
    before = segmenter.estimator_
    with pytest.raises(ValueError, match=cause):
        segmenter.set_params(**options).fit(image, mask)
    assert segmenter.estimator_ is before


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("offset", [0, 30, 3000])
def test_labels_from_float32_are_those_from_float64(k, offset):
    """Classes that hardly differ leave many blocks within float32's rounding of a tie."""
    rng = np.random.default_rng(0)
    blocks = np.tile(rng.normal(size=(300, 16)), (k, 1)) + rng.normal(0, 1e-6, (300 * k, 16))
    model = bd.GaussianBayes().fit(blocks, np.repeat(np.arange(k), 300))
    image = rng.normal(size=(60, 60)) + offset * np.eye(60)
    labels = bd.BlockSegmenter.from_fitted(model, patch_size=4, smoothing=0).predict(image)
    assert_array_equal(
        labels[2:-1, 2:-1].ravel(), model.predict(bd.PatchExtractor(4).transform(image))
    )


def test_the_context_is_learned_only_for_auto():
    image, truth = scene()
    learned, fixed = (bd.BlockSegmenter(smoothing=s).fit(image, truth) for s in ("auto", 6))
    expected = fixed.predict_proba(image)
    assert abs(learned.predict_proba(image) - expected).max() > 0.1
    assert_array_equal(learned.set_params(smoothing=6).predict_proba(image), expected)
    assert_array_equal(fixed.set_params(smoothing="auto").predict_proba(image), expected)


def test_a_sharper_image_is_not_all_given_to_the_rougher_class():
    rng, truth = np.random.default_rng(0), scene((90, 90))[1]
    soft, noise = gaussian_filter(rng.normal(size=truth.shape), 1), rng.normal(size=truth.shape)
    image = truth + soft + 0.05 * (1 + truth / 4) * noise
    segmenter = bd.BlockSegmenter().fit(image, truth)
    assert segmenter.score(image + 0.05 * noise, truth) > 0.9
