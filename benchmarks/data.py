"""Synthetic tables, documents and texture mosaics."""

import numpy as np
from scipy import sparse
from skimage import data
from sklearn.feature_extraction.text import TfidfTransformer


def table(n_rows: int, n_features: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping, correlated Gaussian classes of different spreads."""
    rng = np.random.default_rng(n_rows + n_features + n_classes)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    X = rng.standard_normal((n_rows, n_features))
    X += 0.5 * rng.standard_normal((n_rows, 1))
    X *= rng.uniform(0.9, 1.1, (n_classes, n_features))[y]
    X += rng.normal(3, 1.5 / n_features**0.5, (n_classes, n_features))[y]
    return X, y


def documents(n_rows: int, n_words: int, n_classes: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Tf-idf rows of 100 words each, drawn by Zipf's law. A fifth depend on the class."""
    rng = np.random.default_rng(n_rows + n_words + n_classes)
    y = rng.permutation(np.arange(n_rows) % n_classes)
    words = (n_words ** rng.random((n_rows, 100))).astype(int)
    words[:, :20] = (words[:, :20] + 50 * y[:, None]) % n_words
    places = np.arange(n_rows).repeat(100), words.ravel()
    counts = sparse.csr_matrix((np.ones(words.size), places), (n_rows, n_words))
    return TfidfTransformer().fit_transform(counts), y


def textures() -> list[np.ndarray]:
    return [data.brick(), data.grass(), data.gravel()]


def mosaic(
    photographs: list[np.ndarray], shape: tuple[int, int], n_cells: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """An image of Voronoi cells, each cut from one photograph, and its true labels."""
    points = np.random.default_rng(seed).random((n_cells, 2)) * shape
    rows, columns = np.indices(shape, sparse=True)
    cells = np.argmin([(rows - r) ** 2 + (columns - c) ** 2 for r, c in points], axis=0)
    truth = (cells % len(photographs)).astype(np.uint8)
    return np.choose(truth, [tiled(photograph, shape) for photograph in photographs]), truth


def tiled(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    lacking = np.maximum(np.subtract(shape, image.shape), 0)
    return np.pad(image, [(0, n) for n in lacking], "symmetric")[: shape[0], : shape[1]]
