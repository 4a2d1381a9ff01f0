"""Segmentation and block features against scikit-learn and scipy."""

from collections.abc import Iterator

import numpy as np
from scipy.fft import dctn
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import BlockSegmenter, GaussianBayes, PatchExtractor, ZigZagDCT

from .data import mosaic, textures
from .harness import Race, close, mostly_equal


def training_blocks(n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Blocks of brick and of grass."""
    rng = np.random.default_rng(0)
    parts = [
        rng.choice(PatchExtractor().transform(photo), n_blocks // 2, replace=False)
        for photo in textures()[:2]
    ]
    return np.vstack(parts), np.repeat([0, 1], n_blocks // 2)


def _dct(blocks: np.ndarray) -> np.ndarray:
    return dctn(blocks.reshape(-1, 8, 8), axes=(1, 2), norm="ortho", workers=-1).reshape(-1, 64)


def _patches(image: np.ndarray) -> np.ndarray:
    return extract_patches_2d(image / 255, (8, 8)).reshape(-1, 64)


def segmentation(quick: bool) -> Iterator[Race]:
    side = 200 if quick else 1000
    image, data = mosaic(textures()[:2], (side, side), 12, seed=0)[0], f"{side} x {side} pixels"
    X, y = training_blocks(20_000)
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
    yield Race(
        "segment, smoothing",
        data,
        lambda: smooth.predict(image),
        peers,
        lambda a, b: np.mean(a[4:-3, 4:-3].ravel() == b) > 0.8,
    )

    image = image[: side // 2]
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
