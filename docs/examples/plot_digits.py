"""
Threes against nines with histograms
====================================

First two features with automatic bins, whose decision boundary can be drawn; then all 64 pixels
with the textbook's eight bins for each class.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from sklearn_bayesdecision import HistogramNaiveBayes

X, y = load_digits(return_X_y=True)
wanted = np.isin(y, [3, 9])
X, X_test, y, y_test = train_test_split(X[wanted], y[wanted], test_size=0.4, random_state=0)


def two_features(pixels: np.ndarray) -> np.ndarray:
    """A nine closes its loop on the upper left; a three has more ink at the lower right."""
    images = pixels.reshape(-1, 8, 8)
    return np.column_stack(
        [images[:, 2:4, 1:3].mean(axis=(1, 2)), images[:, 5:7, 4:6].mean(axis=(1, 2))]
    )


_, (boundary, left, right) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
small = HistogramNaiveBayes().fit(two_features(X), y)
DecisionBoundaryDisplay.from_estimator(
    small,
    two_features(X),
    response_method="predict",
    grid_resolution=300,
    alpha=0.25,
    cmap="cividis",
    ax=boundary,
)
for digit, colour, marker in [(3, "#0072B2", "o"), (9, "#E69F00", "^")]:
    boundary.scatter(
        *two_features(X[y == digit]).T, s=14, color=colour, marker=marker, label=str(digit)
    )
boundary.set(xlabel="Ink, upper left", ylabel="Ink, lower right", title="Decision regions")
boundary.legend()

large = HistogramNaiveBayes(8, binning="per_class").fit(X, y)
for ax, name, model, rows in [
    (left, "2 features", small, two_features(X_test)),
    (right, "64 pixels", large, X_test),
]:
    ConfusionMatrixDisplay.from_estimator(model, rows, y_test, colorbar=False, cmap="Blues", ax=ax)
    ax.set_title(f"{name}: {np.sum(model.predict(rows) != y_test)} of {len(rows)} wrong")
plt.show()
