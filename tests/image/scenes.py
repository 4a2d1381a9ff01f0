"""Small synthetic scenes with known labels."""

import numpy as np
from scipy.ndimage import gaussian_filter


def blobs(shape=(96, 96), k=2, bands=None, contrast=2.0, seed=0):
    """Smooth regions that differ in brightness by ``contrast`` times the noise; labels 1 to k."""
    rng = np.random.default_rng(seed)
    truth = gaussian_filter(rng.normal(size=(k, *shape)), (0, *[6] * len(shape))).argmax(axis=0)
    means = np.arange(k) if bands is None else np.random.default_rng(9).normal(size=(k, bands))
    return rng.normal(contrast * means[truth]), truth + 1


def strokes(truth):
    """The labels of two rows in every sixteen, and 0 elsewhere."""
    return np.where(np.indices(truth.shape)[-2] % 16 // 2 == 3, truth, 0)


def lines(seed, side=160):
    """Three lines, 3 pixels wide and twice the noise brighter, with the label 2."""
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((side, side))
    on_line = np.zeros((side, side), bool)
    for angle, (r, c) in zip(rng.uniform(0, np.pi, 3), rng.uniform(30, side - 30, (3, 2))):
        on_line |= abs((rows - r) * np.cos(angle) + (columns - c) * np.sin(angle)) < 1.5
    return rng.normal(2.0 * on_line), on_line + 1
