"""Spectral Python's maximum-likelihood classifier. It gives labels, but no posteriors."""

from typing import Self

import numpy as np
import spectral

spectral.settings.show_progress = False


class GaussianClassifier:
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        classes = spectral.create_training_classes(X[:, None], y[:, None] + 1, calc_stats=True)
        self.model = spectral.GaussianClassifier(classes, min_samples=1)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model.classify_image(X[:, None]).ravel() - 1


MODELS = {"full": {"Spectral Python": GaussianClassifier}}
