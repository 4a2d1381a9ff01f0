"""
The cat and the grass: Gaussians against least squares
======================================================

Classify raw 8x8 blocks, which the course flattens by columns. The training vectors are blocks of
the very image that is scored, so these errors are not held-out figures.
"""

import course
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from skimage import color, data

import sklearn_bayesdecision as bd

folder = course.folder("cat_grass")
grass, cat = (
    np.loadtxt(folder / f"train_{name}.txt", delimiter=",").T for name in ("grass", "cat")
)
X, y = np.vstack([grass, cat]), np.repeat([0, 1], [len(grass), len(cat)])
image, truth = (np.asarray(Image.open(folder / name)) for name in ("cat_grass.jpg", "truth.png"))

model = bd.GaussianBayes().fit(X, y)
print("cat mean:", model.means_[1, :2], "\ncat covariance:\n", model.covariances_[1, :2, :2])
print("priors:", model.priors_)

# %%
# The course compares each block with the truth at its top-left pixel.
segmenter = bd.BlockSegmenter.from_fitted(model, order="F", smoothing=0)
blocks, corners = np.s_[4:371, 4:496], truth[:367, :492]
print(f"MAE: {abs(segmenter.predict(image)[blocks] - corners / 255).mean():.4f}")
bd.SegmentationDisplay.from_estimator(segmenter, image, truth > 127)

# %%
# The Bayes rule thresholds the likelihood ratio at the ratio of the priors.
threshold = np.log(model.priors_[0] / model.priors_[1])
log_ratio = segmenter.decision_function(image)[blocks] + threshold
roc = bd.ROCDisplay.from_predictions(
    corners > 127, log_ratio, name="Likelihood ratio", threshold=threshold
)
linear = bd.LeastSquaresLinearClassifier(fit_intercept=False).fit(X, y)
margins = bd.BlockSegmenter.from_fitted(linear, order="F", smoothing=0).decision_function(image)
bd.ROCDisplay.from_predictions(corners > 127, margins[blocks], name="Least squares", ax=roc.ax_)
print(roc.operating_point)

# %%
# The model does not carry over: "cat" is whatever is unlike that one lawn, other grass included.
other = np.hstack([color.rgb2gray(data.chelsea()), data.grass()[:300, :300] / 255])
bd.SegmentationDisplay.from_estimator(segmenter.set_params(smoothing="auto"), other)
plt.show()
