import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._image import filters, multiscale


def named(features, image):
    return dict(
        zip(features.get_feature_names_out(), np.moveaxis(features.transform(image), -1, 0))
    )


@pytest.mark.parametrize("shape", [(70, 3), (1, 90), (35, 40, 37)])
def test_smoothing_is_a_weighted_mean_over_the_pixels_that_exist(shape):
    planes = np.random.default_rng(0).normal(size=(2, *shape))
    kernels = [filters.gaussian_kernel(sigma, 3) for sigma in (4, 1.5, 0)[: len(shape)]]
    sums, weights = planes, np.ones_like(planes)
    for axis, kernel in enumerate(kernels, 1):
        sums, weights = (
            ndimage.correlate1d(a, kernel, axis, mode="constant") for a in (sums, weights)
        )
    window = tuple(slice(n // 5, n) for n in shape)
    assert_allclose(
        filters.smooth(planes, kernels, window), (sums / weights)[:, *window], atol=1e-12
    )


@pytest.mark.parametrize("sigma", [1, 4])
def test_gaussian_means_agree_with_scipy(sigma):
    image = np.random.default_rng(0).random((40, 50))
    found = named(bd.MultiscaleFeatures(), image)
    assert_array_equal(found["value"], image)
    assert_allclose(found[f"gaussian_{sigma}"], ndimage.gaussian_filter(image, sigma), atol=2e-3)


@pytest.mark.parametrize("spacing", [(1, 1), (2, 1), (1, 1, 1), (3, 1, 1.5)])
def test_derivatives_of_a_quadratic_are_exact(spacing):
    rng, ndim, sigma = np.random.default_rng(0), len(spacing), 2
    slope, hessian = rng.normal(size=ndim), rng.normal(size=(ndim, ndim))
    hessian += hessian.T
    x = (np.moveaxis(np.indices((19,) * ndim), 0, -1) - 9) * np.array(spacing)
    image = x @ slope + np.einsum("...i,ij,...j", x, hessian, x) / 2
    features = bd.MultiscaleFeatures([sigma], ndim=ndim, spacing=np.multiply(spacing, 0.3))
    found = {name: plane[(9,) * ndim] for name, plane in named(features, image).items()}
    eigenvalues = sigma**2 * np.linalg.eigvalsh(hessian)
    deviations = eigenvalues - eigenvalues.mean()
    assert_allclose(found["gradient_2"], sigma * np.linalg.norm(slope))
    assert_allclose(found["laplacian_2"], eigenvalues.sum())
    assert_allclose(found["anisotropy_2"] ** 2, deviations @ deviations / 2)
    if ndim == 3:
        assert_allclose(found["skew_2"] * found["anisotropy_2"] ** 2, deviations.prod())
        assert_allclose(found["curvature_z_2"], sigma**2 * hessian[0, 0])


def test_texture_tells_stripes_apart_by_direction():
    found = named(bd.MultiscaleFeatures(), np.tile(np.arange(40.0) % 2, (40, 1)))
    assert_allclose(found["texture_xx"][:, 10:30], 2)
    assert_allclose([found["texture_yy"], found["texture_yx"]], 0, atol=1e-12)


def test_bands_are_described_one_by_one_wherever_they_lie():
    image = np.random.default_rng(0).integers(0, 255, (3, 30, 40), dtype=np.uint8)
    features = bd.MultiscaleFeatures((1, 2), channel_axis=0).fit(image)
    together, alone = named(features, image), named(bd.MultiscaleFeatures((1, 2)), image[1])
    assert len(together) == 3 * len(alone)
    for name, plane in alone.items():
        assert_allclose(together[f"band1_{name}"], plane, rtol=1e-6)


def test_nothing_beyond_the_halo_counts_and_tiles_leave_no_seams(monkeypatch):
    image, features = np.random.default_rng(0).normal(size=(70, 80)), bd.MultiscaleFeatures((1, 3))
    whole, halo = features.transform(image), features.halo
    assert_allclose(features.transform(image[20:])[halo:], whole[20 + halo :], atol=1e-12)
    image[30:50, 30:60] = np.nan
    whole = features.transform(image)
    assert_array_equal(np.isnan(whole).any(axis=2), np.isnan(image))
    monkeypatch.setattr(multiscale, "tile_side", lambda *_: 23)
    assert_allclose(features.transform(image), whole, atol=1e-12)


@pytest.mark.parametrize(
    "options", [{"sigmas": []}, {"sigmas": [0]}, {"ndim": 4}, {"spacing": (1, 2, 3)}], ids=str
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        bd.MultiscaleFeatures(**options).transform(np.eye(9))
