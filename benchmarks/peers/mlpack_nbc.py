"""mlpack's Gaussian naive Bayes."""

from typing import Self

import mlpack
import numpy as np


class NaiveBayes:
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.model = mlpack.nbc(training=X, labels=y, copy_all_inputs=True)["output_model"]
        # It orders the classes by their first appearance.
        self.columns = np.unique(y[:1000], return_index=True)[1].argsort().argsort()
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        result = mlpack.nbc(input_model=self.model, test=X, copy_all_inputs=True)
        return result["probabilities"][:, self.columns]


MODELS = {"diag": {"mlpack": NaiveBayes}}
