import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import DominantCoefficient, GaussianBayes, PatchExtractor, ZigZagDCT

from ..reference import KINDS

sizes = st.tuples(st.integers(1, 5), st.integers(1, 5))
orders = st.sampled_from("CF")


@given(sizes, sizes, orders, st.sampled_from([None, "reflect", "constant"]), st.integers(0, 2))
def test_blocks_and_labels_against_loops(size, stride, order, padding, axis):
    image = np.random.default_rng(0).random((9, 7, 2))
    mask = np.arange(63).reshape(9, 7)
    pad = [(n // 2, (n - 1) // 2) if padding else (0, 0) for n in size]
    padded = np.pad(image, [*pad, (0, 0)], padding or "edge")
    starts = [range(0, n - s + 1, step) for n, s, step in zip(padded.shape, size, stride)]
    corners = [(i, j) for i in starts[0] for j in starts[1]]
    expected = [
        np.concatenate([padded[i : i + size[0], j : j + size[1], b].ravel(order) for b in (0, 1)])
        for i, j in corners
    ]
    extractor = PatchExtractor(size, stride=stride, padding=padding, order=order, channel_axis=axis)
    given_image = np.moveaxis(image, 2, axis)
    assert_array_equal(extractor.transform(given_image), expected)
    assert extractor.grid_shape(given_image.shape) == tuple(map(len, starts))
    mask_padded = np.pad(mask, pad, "edge")
    assert_array_equal(
        extractor.labels(mask),
        [mask_padded[i + size[0] // 2, j + size[1] // 2] for i, j in corners],
    )
    assert_array_equal(
        extractor.labels(mask, "top_left"), [mask_padded[corner] for corner in corners]
    )
    table = extractor.set_params(image_shape=given_image.shape).fit_transform(
        [given_image.ravel()] * 2
    )
    assert_array_equal(table, [np.ravel(expected)] * 2)
    assert len(extractor.get_feature_names_out()) == table.shape[1]


def test_stacks_lists_and_scales():
    images = np.random.default_rng(0).integers(0, 256, (2, 150, 140), dtype=np.uint8)
    expected = np.vstack(
        [extract_patches_2d(image / 255, (8, 8)).reshape(-1, 64) for image in images]
    )
    for form in (
        images,
        list(images),
        images / 255,
        (images / 255).tolist(),
        images.astype(np.uint16) * 257,
    ):
        assert_allclose(PatchExtractor().transform(form), expected, rtol=1e-15)
    masked = PatchExtractor().transform(np.ma.masked_equal(images, 0))
    assert_allclose(masked, np.where(expected, expected, np.nan))
    assert_allclose(PatchExtractor(rescale=False).transform(images), expected * 255)
    assert len(PatchExtractor().transform([images[0, :8, :9], images[1, :10, :8]])) == 5


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((7, 30)), "smaller than the patch"),
        (np.zeros((30, 30, 3)), "channel_axis"),
        ([np.zeros((30, 30, 3))], "channel_axis"),
        (np.zeros(30), "dimensions"),
        (np.full((9, 9), np.inf), "infinity"),
        (np.full((9, 9), 900.0), "different scales"),
    ],
)
def test_bad_images(image, cause):
    with pytest.raises(ValueError, match=cause):
        PatchExtractor().fit(np.ones((9, 9), np.uint16)).transform(image)


@pytest.mark.parametrize("shape", [(8, 8), (3, 5), (1, 4), (20, 17)])
@pytest.mark.parametrize("order", "CF")
def test_the_dct_against_its_definition(shape, order):
    def basis(n):
        k, x = np.ogrid[:n, :n]
        return np.cos(np.pi * k * (2 * x + 1) / (2 * n)) * np.sqrt((1 + (k > 0)) / n)

    blocks = np.random.default_rng(0).random((2, *shape))
    path = sorted(
        np.ndindex(shape), key=lambda cell: (sum(cell), cell[0] if sum(cell) % 2 else cell[1])
    )
    expected = [
        (basis(shape[0]) @ block @ basis(shape[1]).T)[cell] for block in blocks for cell in path[:4]
    ]
    row = np.concatenate([block.ravel(order) for block in blocks])
    assert_allclose(
        ZigZagDCT(shape, n_coefficients=4, order=order).transform([row])[0], expected, atol=1e-12
    )


@given(st.one_of(sizes, st.just((17, 18))), orders, st.integers(1, 3))
def test_the_dct_inverts_and_keeps_energy(size, order, n_blocks):
    X, dct = (
        np.random.default_rng(0).normal(size=(5, n_blocks * np.prod(size))),
        ZigZagDCT(size, order=order),
    )
    assert_allclose(dct.inverse_transform(dct.transform(X)), X, atol=1e-12)
    assert_allclose(np.square(dct.transform(X)).sum(axis=1), np.square(X).sum(axis=1))


def test_dropped_coefficients_and_a_wrong_width():
    dct, X = ZigZagDCT((2, -1), n_coefficients=1), np.arange(12.0).reshape(2, 6)
    assert_allclose(
        dct.inverse_transform(dct.fit_transform(X)), X.mean(axis=1, keepdims=True) + 0 * X
    )
    with pytest.raises(ValueError, match="no multiple"):
        ZigZagDCT().transform(np.zeros((2, 65)))


@pytest.mark.parametrize("rank", [1, 2, 6])
def test_the_dominant_coefficient_against_a_sort(rank):
    X = np.random.default_rng(0).integers(-128, -120, (200, 6)).astype(np.int8)
    expected = np.argsort(abs(X.astype(float)), axis=1, kind="stable")[:, [-rank]]
    assert_array_equal(DominantCoefficient(rank).transform(X), expected)


def test_the_pipeline_on_one_image():
    mask = np.tile(np.arange(80) >= 40, (50, 1))
    image = np.random.default_rng(0).normal(scale=1 + 2 * mask)
    model = make_pipeline(PatchExtractor(), ZigZagDCT(), GaussianBayes()).fit(
        image, PatchExtractor().labels(mask)
    )
    assert model.score(image, PatchExtractor().labels(mask)) > 0.93


def test_a_search_on_flattened_images():
    y = np.arange(100) % 2
    X = np.random.default_rng(0).normal(scale=1 + y[:, None], size=(100, 8 * 16))
    model = make_pipeline(
        PatchExtractor(stride=8, image_shape=(8, -1)), ZigZagDCT(n_coefficients=20), GaussianBayes()
    )
    search = GridSearchCV(model, {"gaussianbayes__covariance_type": KINDS}).fit(X, y)
    assert search.best_params_["gaussianbayes__covariance_type"] != "tied"  # only spreads differ
