"""mlpack's Gaussian naive Bayes."""

from typing import Self

import mlpack
import numpy as np


class NaiveBayes:
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.model = mlpack.nbc(training=X, labels=y, copy_all_inputs=True)["output_model"]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return mlpack.nbc(input_model=self.model, test=X, copy_all_inputs=True)["probabilities"]


MODELS = {"diag": {"mlpack": NaiveBayes}}
