"""scikit-learn-intelex. It has no Gaussian classifier, but its ridge can regress +1/-1 targets."""

from typing import Self

import numpy as np
from sklearnex.linear_model import Ridge

from .scikit_learn import RIDGE


class RidgeOnTargets:
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        targets = 2 * np.eye(y.max() + 1)[y] - 1
        self.model = Ridge(RIDGE).fit(X, targets[:, 1] if y.max() == 1 else targets)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = self.model.predict(X)
        return scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)


MODELS = {"least squares": {"intelex Ridge": RidgeOnTargets}}
