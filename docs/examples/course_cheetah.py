"""
The cheetah: from one index to mixtures
=======================================

Separate a cheetah from grass by the DCT of 8x8 blocks. The training vectors are blocks of the very
image that is scored, so these errors are not held-out figures.
"""

import course
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image
from scipy.io import loadmat
from sklearn.pipeline import make_pipeline

import sklearn_bayesdecision as bd

folder = course.folder("cheetah")
# The vectors were made from the palette's raw indices, so the image must not be converted.
image = np.asarray(Image.open(folder / "cheetah.bmp"))
truth = np.where(np.asarray(Image.open(folder / "cheetah_mask.bmp")), "cheetah", "grass")


def vectors(name: str) -> tuple[np.ndarray, np.ndarray]:
    cheetah, grass = (loadmat(folder / name)[f"TrainsampleDCT_{part}"] for part in ("FG", "BG"))
    return np.vstack([cheetah, grass]), np.repeat(["cheetah", "grass"], [len(cheetah), len(grass)])


# %%
# The classic feature is the position of each block's second largest coefficient.
histograms = bd.HistogramNaiveBayes(64, bin_range=(0, 64))
by_index = make_pipeline(bd.DominantCoefficient(), histograms).fit(
    *vectors("TrainingSamplesDCT_8.mat")
)
print(f"prior of cheetah: {histograms.priors_[0]:.4f}")
bd.ClassDensityDisplay.from_estimator(histograms).ax_.set_xlabel(
    "Index of the 2nd largest coefficient"
)

# %%
# Gaussians use all 64 coefficients, and smoothing lets neighbours share their evidence.
X, y = vectors("TrainingSamplesDCT_8_new.mat")
mixture = bd.GaussianMixtureBayes(8, covariance_type="diag", random_state=0).fit(X, y)
models = {"index histogram": by_index, "Gaussian": bd.GaussianBayes().fit(X, y), "mixture": mixture}
_, axes = plt.subplots(2, 3, figsize=(10, 6.5), layout="constrained")
for row, smoothing in zip(axes, [0, "auto"]):
    for ax, (name, model) in zip(row, models.items()):
        segmenter = bd.BlockSegmenter.from_fitted(
            make_pipeline(bd.ZigZagDCT(), model), smoothing=smoothing
        )
        title = f"{name}, smoothing={smoothing}: {1 - segmenter.score(image, truth):.2%}"
        print(title)
        ax.imshow(segmenter.predict(image) == "cheetah", cmap="gray")
        ax.set_title(title, fontsize="medium")
bd.SegmentationDisplay.from_estimator(segmenter, image, truth)
plt.show()
