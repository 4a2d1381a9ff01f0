"""Segmentation and block features against scikit-learn and scipy."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dctn
from skimage.data import astronaut, camera
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import (
    BayesSegmenter,
    BlockSegmenter,
    GaussianBayes,
    PatchExtractor,
    ZigZagDCT,
)

from .data import mosaic, textures
from .forest import UNLABELED, fitted_forest, strokes
from .harness import Race, close, mostly_equal


def _photographs(n_classes: int) -> list[np.ndarray]:
    return [*textures(), camera(), astronaut()[..., 1]][:n_classes]


def training_blocks(n_blocks: int, n_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Blocks of brick and of grass, and then of further photographs."""
    rng = np.random.default_rng(0)
    parts = [
        rng.choice(PatchExtractor().transform(photo), n_blocks // n_classes, replace=False)
        for photo in _photographs(n_classes)
    ]
    return np.vstack(parts), np.repeat(np.arange(n_classes), n_blocks // n_classes)


def _dct(blocks: np.ndarray) -> np.ndarray:
    return dctn(blocks.reshape(-1, 8, 8), axes=(1, 2), norm="ortho", workers=-1).reshape(-1, 64)


def _patches(image: np.ndarray) -> np.ndarray:
    return extract_patches_2d(image / 255, (8, 8)).reshape(-1, 64)


def _block_races(side: int, n_classes: int) -> Iterator[Race]:
    image = mosaic(_photographs(n_classes), (side, side), 12, seed=0)[0]
    data = f"{side} x {side} pixels, {n_classes} classes"
    X, y = training_blocks(20 * side, n_classes)
    ours = make_pipeline(ZigZagDCT(), GaussianBayes()).fit(X, y)
    qda = QuadraticDiscriminantAnalysis(solver="eigen", tol=0).fit(_dct(X), y)
    peers = {"patches + dctn + QDA": lambda: qda.predict(_dct(_patches(image)))}
    plain, smooth = BlockSegmenter.from_fitted(ours, smoothing=0), BlockSegmenter.from_fitted(ours)
    yield Race(
        "segment, no smoothing",
        data,
        lambda: plain.predict(image),
        peers,
        lambda a, b: mostly_equal(a[4:-3, 4:-3].ravel(), b),
    )
    if n_classes > 2:
        return
    yield Race(
        "segment, smoothing",
        data,
        lambda: smooth.predict(image),
        peers,
        lambda a, b: np.mean(a[4:-3, 4:-3].ravel() == b) > 0.8,
    )


def segmentation(quick: bool) -> Iterator[Race]:
    side = 200 if quick else 1000
    for n_classes in (2, 5):
        yield from _block_races(side, n_classes)
    image = mosaic(textures()[:2], (side // 2, side), 12, seed=0)[0]
    blocks, data = _patches(image), f"{side // 2} x {side} pixels"
    yield Race(
        "PatchExtractor",
        data,
        lambda: PatchExtractor().transform(image),
        {"extract_patches_2d": lambda: _patches(image)},
        close(0),
    )
    yield Race(
        "ZigZagDCT",
        data,
        lambda: ZigZagDCT().transform(blocks),
        {"dctn": lambda: _dct(blocks)},
        lambda a, b: close(1e-12)(np.sort(a[:999]), np.sort(b[:999])),
    )


def _forest_race(name: str, image: np.ndarray, mask: np.ndarray) -> Race:
    return Race(
        "BayesSegmenter fit + predict",
        f"{' x '.join(map(str, image.shape))} pixels, {name}",
        lambda: BayesSegmenter(unlabeled=UNLABELED).fit(image, mask).predict(image),
        {"multiscale features + forest": lambda: fitted_forest([image], [mask])(image)},
        None,
    )


def against_the_forest(quick: bool) -> Iterator[Race]:
    """The forest's time grows with the labels, so it is raced on many and on few."""
    side = 128 if quick else 1000
    image, truth = mosaic(textures(), (side, side), 12, seed=0)
    for period in (16, 128):
        yield _forest_race(f"1/{period // 2} labelled", image, strokes(truth, period=period))
