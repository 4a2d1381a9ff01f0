"""
Full, tied or diagonal?
=======================

Three pairs of training and test sets, each suited to another covariance. ``GridSearchCV`` chooses
from the training rows alone. The full and tied models are scikit-learn's QDA and LDA.
"""

import course
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV

from sklearn_bayesdecision import GaussianBayes

folder, kinds = course.folder("gaussian_pairs"), ["full", "tied", "diag"]
models = {kind: GaussianBayes(kind) for kind in kinds}
models |= {"QDA": QuadraticDiscriminantAnalysis(), "LDA": LinearDiscriminantAnalysis()}
models["search"] = GridSearchCV(GaussianBayes(), {"covariance_type": kinds})

print("test error", *(f"{name:>7}" for name in models), " chosen")
for pair in (1, 2, 3):
    train, test = (
        np.loadtxt(folder / f"{part}_data{pair}.txt", delimiter=",")
        for part in ("training", "test")
    )
    errors = [
        1 - m.fit(train[:, :-1], train[:, -1]).score(test[:, :-1], test[:, -1])
        for m in models.values()
    ]
    chosen = models["search"].best_params_["covariance_type"]
    print(f"pair {pair}    ", *(f"{error:7.2f}" for error in errors), f"{chosen:>7}")
