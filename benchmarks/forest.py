"""The peer in segmentation: scikit-image's multiscale features with a random forest."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

UNLABELED = 255


def strokes(truth: np.ndarray, axis: int = 0, period: int = 16) -> np.ndarray:
    """The labels of two rows in every ``period``."""
    return np.where(np.indices(truth.shape, sparse=True)[axis] % period < 2, truth, UNLABELED)


def fitted_forest(
    images: list[np.ndarray],
    masks: list[np.ndarray],
    channel_axis: int | None = None,
    n_trees: int = 50,
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from an image to its probabilities. A training image's features are reused."""

    def features_of(image: np.ndarray) -> np.ndarray:
        return multiscale_basic_features(
            image, sigma_min=1, sigma_max=16, channel_axis=channel_axis
        )

    known = {id(image): features_of(image) for image in images}
    rows = [known[id(image)][mask != UNLABELED] for image, mask in zip(images, masks)]
    forest = RandomForestClassifier(n_trees, max_depth=10, n_jobs=-1, random_state=0)
    forest.fit(np.vstack(rows), np.concatenate([mask[mask != UNLABELED] for mask in masks]))

    def predict_proba(image: np.ndarray) -> np.ndarray:
        features = known[id(image)] if any(image is own for own in images) else features_of(image)
        proba = forest.predict_proba(features.reshape(-1, features.shape[-1]))
        return proba.reshape(*features.shape[:-1], -1)

    return predict_proba


def smoothed(proba: np.ndarray, sigma: float) -> np.ndarray:
    return gaussian_filter(proba, [sigma] * (proba.ndim - 1) + [0])
