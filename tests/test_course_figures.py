"""The reference figures of the course data, through the public API."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sklearn_bayesdecision as bd

from .reference import KINDS


def stacked(negatives, positives):
    return np.vstack([negatives, positives]), np.repeat([0, 1], [len(negatives), len(positives)])


@pytest.fixture(scope="module")
def cheetah(course_data):
    folder = course_data / "cheetah"
    files = [loadmat(folder / f"TrainingSamplesDCT_8{suffix}.mat") for suffix in ("", "_new")]
    magnitudes, signed = (stacked(f["TrainsampleDCT_BG"], f["TrainsampleDCT_FG"]) for f in files)
    image, mask = (
        np.asarray(Image.open(folder / name)) for name in ("cheetah.bmp", "cheetah_mask.bmp")
    )
    return magnitudes, signed, image, mask > 0


@pytest.fixture(scope="module")
def cat(course_data):
    folder = course_data / "cat_grass"
    X, y = stacked(
        *(np.loadtxt(folder / f"train_{name}.txt", delimiter=",").T for name in ("grass", "cat"))
    )
    return X, y, *(np.asarray(Image.open(folder / name)) for name in ("cat_grass.jpg", "truth.png"))


def test_the_zigzag_pattern(course_data):
    pattern = np.loadtxt(course_data / "cheetah" / "Zig-Zag Pattern.txt", dtype=int)
    from scipy.fft import idctn

    assert_allclose(
        bd.ZigZagDCT().transform([idctn(pattern, norm="ortho").ravel()])[0], range(64), atol=1e-11
    )


@pytest.mark.parametrize(
    "options", [{"bins": 64, "bin_range": (0, 64)}, {"categorical_features": "all"}]
)
def test_cheetah_histogram(cheetah, options):
    magnitudes, _, image, mask = cheetah
    model = make_pipeline(bd.DominantCoefficient(), bd.HistogramNaiveBayes(**options)).fit(
        *magnitudes
    )
    assert model[-1].priors_[1] == pytest.approx(0.191865, abs=5e-7)
    segmenter = bd.BlockSegmenter.from_fitted(make_pipeline(bd.ZigZagDCT(), model), smoothing=0)
    blocks = segmenter.predict(image)[4:-3, 4:-3]
    assert (blocks != mask[:248, :263]).sum() == 11604
    assert np.mean(np.pad(blocks, (0, 7)) != mask) == pytest.approx(0.169049, abs=5e-7)


@pytest.mark.parametrize(
    ("kind", "ddof", "wrong"),
    [("full", 0, 6147), ("full", 1, 6135), ("tied", 0, 5242), ("diag", 0, 5953)],
)
def test_cheetah_gaussians(cheetah, kind, ddof, wrong):
    _, signed, image, mask = cheetah
    model, patches = (
        make_pipeline(bd.ZigZagDCT(), bd.GaussianBayes(kind, ddof=ddof).fit(*signed)),
        bd.PatchExtractor(),
    )
    assert (
        model.predict(patches.transform(image)) != patches.labels(mask, "top_left")
    ).sum() == wrong
    fused = bd.BlockSegmenter.from_fitted(model, smoothing=0).predict(image)
    assert (fused[4:-3, 4:-3] != mask[:248, :263]).sum() == wrong


def test_cat_estimates(cat):
    model = bd.GaussianBayes(ddof=1).fit(*cat[:2])
    assert_allclose(
        model.means_[::-1, :2],
        [[0.44080734, 0.43871359], [0.48249575, 0.48643990]],
        atol=5e-9,
        rtol=0,
    )
    assert_allclose(
        model.covariances_[1][[0, 0, 1], [0, 1, 1]],
        [0.04307832, 0.03535405, 0.04248750],
        atol=5e-9,
        rtol=0,
    )
    assert_allclose(
        [model.priors_[1], model.priors_[0] / model.priors_[1]],
        [0.171349, 4.836032],
        atol=5e-7,
        rtol=0,
    )


def cat_scores(model, image, order):
    segmenter = bd.BlockSegmenter.from_fitted(model, order=order, smoothing=0)
    return segmenter.decision_function(image)[4:371, 4:496]


@pytest.mark.parametrize(("order", "ddof", "mae"), [("C", 1, 0.09109492), ("F", 0, 0.09332929)])
def test_cat_mean_absolute_error(cat, order, ddof, mae):
    X, y, image, truth = cat
    decided = cat_scores(bd.GaussianBayes(ddof=ddof).fit(X, y), image, order) > 0
    assert abs(decided - truth[:367, :492] / 255).mean() == pytest.approx(mae, abs=5e-9)


def test_cat_curves(cat):
    X, y, image, truth = cat
    is_cat, model = truth[:367, :492] > 127, bd.GaussianBayes().fit(X, y)
    curve = bd.roc_sweep(is_cat, cat_scores(model, image, "F"))
    assert curve.auc == pytest.approx(0.937190, abs=5e-7)
    assert curve.at_threshold(0)[1:] == pytest.approx((0.0752, 0.8216), abs=5e-5)
    ratios = np.diff(
        model.class_log_likelihood(bd.PatchExtractor(order="F").transform(image[:374, :499]))
    )
    assert (
        bd.roc_sweep(is_cat.ravel(), ratios).at_threshold(np.log(4.836032))[1:]
        == curve.at_threshold(0)[1:]
    )
    linear = bd.LeastSquaresLinearClassifier(fit_intercept=False).fit(X, y)
    assert_allclose(linear.coef_[0, :2], [-0.02586641, -0.05143753], atol=5e-9, rtol=0)
    assert bd.roc_sweep(is_cat, cat_scores(linear, image, "F")).auc == pytest.approx(
        0.630701, abs=5e-7
    )


def test_mixtures_with_smoothing_halve_the_published_errors(cheetah, cat):
    errors = []
    for seed in range(5):
        diagonal = bd.GaussianMixtureBayes(8, covariance_type="diag", random_state=seed).fit(
            *cheetah[1]
        )
        full = bd.GaussianMixtureBayes(4, random_state=seed).fit(*cat[:2])
        first = bd.BlockSegmenter.from_fitted(make_pipeline(bd.ZigZagDCT(), diagonal))
        second = bd.BlockSegmenter.from_fitted(full, order="F")
        errors.append([1 - first.score(*cheetah[2:]), 1 - second.score(cat[2], cat[3] > 127)])
    assert (np.median(errors, axis=0) < [0.029, 0.0385]).all()


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (1, [5, 22, 6, 17, 7, 18, 20]),
        (2, [7, 23, 14, 55, 13, 52, 23]),
        (3, [1, 11, 19, 45, 2, 6, 12]),
    ],
)
def test_gaussian_pairs(course_data, pair, expected):
    train, test = (
        np.loadtxt(course_data / "gaussian_pairs" / f"{part}_data{pair}.txt", delimiter=",")
        for part in ("training", "test")
    )

    def wrong(model, rows):
        return (model.fit(train[:, :-1], train[:, -1]).predict(rows[:, :-1]) != rows[:, -1]).sum()

    found = [wrong(bd.GaussianBayes(kind), rows) for kind in KINDS for rows in (train, test)]
    assert_array_equal([*found, wrong(bd.GaussianBayes(ddof=1), test)], expected)


def test_faces(course_data):
    train, test = (
        np.loadtxt(course_data / "faces" / f"face_{part}_data_960.txt")
        for part in ("train", "test")
    )
    pca = PCA(0.9, svd_solver="full").fit(train[:, :-1])
    assert pca.n_components_ == 41
    for k, wrong in zip([1, 3, 5, 7], [14, 29, 51, 54]):
        model = KNeighborsClassifier(k, weights=bd.mean_distance_tiebreak).fit(
            pca.transform(train[:, :-1]), train[:, -1]
        )
        assert (model.predict(pca.transform(test[:, :-1])) != test[:, -1]).sum() == wrong
    for n, rmse in zip([10, 50, 100], [17.0911, 6.4275, 3.6582]):
        pca, faces = PCA(n, svd_solver="full").fit(train[:, :-1]), train[:5, :-1]
        assert np.sqrt(
            np.mean((pca.inverse_transform(pca.transform(faces)) - faces) ** 2)
        ) == pytest.approx(rmse, abs=5e-5)


def test_covid(course_data):
    tested = pd.read_csv(course_data / "covid" / "dataset.csv")["People_tested"].to_numpy()
    days, scaled = np.arange(1, 207)[:, None], (tested - tested.min()) / np.ptp(tested)
    model = bd.GradientDescentRegressor().fit(days[:-21], scaled[:-21])
    assert_allclose([model.intercept_, *model.coef_], [-0.09993563, 0.00487272], atol=5e-9, rtol=0)
    forecast = model.predict(days[-21:])
    assert np.mean((forecast - scaled[-21:]) ** 2) == pytest.approx(0.004147, abs=5e-7)
    assert (round(forecast[9] * np.ptp(tested) + tested.min()), tested[-12]) == (
        8_540_966,
        9_142_401,
    )
