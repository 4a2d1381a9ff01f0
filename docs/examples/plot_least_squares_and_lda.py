"""
Least squares, LDA and the logistic function
============================================

For two classes, the least-squares weights point the same way as those of Gaussians with a tied
covariance, whose posterior is a logistic function of ``coef_`` and ``intercept_``.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

from sklearn_bayesdecision import ClassDensityDisplay, GaussianBayes, LeastSquaresLinearClassifier

truth = GaussianBayes.from_parameters(
    [[0, 0], [2, 0.5]], [[1, 0.6], [0.6, 1]], priors=[0.7, 0.3], covariance_type="tied"
)
X, y = truth.sample(600, random_state=0)
models = {
    "Tied Gaussians": GaussianBayes("tied").fit(X, y),
    "Least squares": LeastSquaresLinearClassifier().fit(X, y),
}
tied = models["Tied Gaussians"]

_, (plane, curve) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
ClassDensityDisplay.from_estimator(tied, X, y, ax=plane)
for (name, model), style in zip(models.items(), ["-", ":"]):
    weights = model.coef_[0]
    print(f"{name}: direction {weights / np.linalg.norm(weights)}")
    point = -model.intercept_ * weights / (weights @ weights)
    plane.axline(point, slope=-weights[0] / weights[1], color="black", linestyle=style, label=name)
plane.legend(loc="upper left")

margins = X @ tied.coef_[0] + tied.intercept_
print("logistic:", np.allclose(tied.predict_proba(X)[:, 1], expit(margins)))
curve.plot(margins, tied.predict_proba(X)[:, 1], ".", color="#E69F00", label="predict_proba")
curve.plot(
    np.sort(margins), expit(np.sort(margins)), color="black", linewidth=1, label="Logistic function"
)
curve.set(xlabel="x @ coef_ + intercept_", ylabel="Posterior of class 1")
curve.legend()
plt.show()
