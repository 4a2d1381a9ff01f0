"""pomegranate's Bayes classifier, on PyTorch's CPU build, in float64."""

from functools import partial
from typing import Self

import numpy as np
import torch
from pomegranate.bayes_classifier import BayesClassifier
from pomegranate.distributions import Normal

torch.set_default_dtype(torch.float64)


class Classifier:
    def __init__(self, covariance_type: str) -> None:
        self.covariance_type = covariance_type

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        normals = [
            Normal(covariance_type=self.covariance_type, check_data=False)
            for _ in range(y.max() + 1)
        ]
        self.model = BayesClassifier(normals, check_data=False).fit(
            torch.from_numpy(X), torch.from_numpy(y)
        )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.model.predict_proba(torch.from_numpy(X)).numpy()


MODELS = {kind: {"pomegranate": partial(Classifier, kind)} for kind in ("full", "diag")}
