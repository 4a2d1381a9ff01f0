"""scors, a compiled AUC. It makes no curve."""

import numpy as np
import scors


def area(y: np.ndarray, score: np.ndarray) -> float:
    return scors.roc_auc(y.astype(np.uint8), score)
