"""
Segment a mosaic of textures
============================

Train on a mosaic cut from the left halves of scikit-image's brick, grass and gravel photographs,
and segment another that is cut from their right halves. The picture is saved as ``textures.png``.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from skimage import data

from sklearn_bayesdecision import BlockSegmenter, ROCDisplay

photographs = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
colours = ListedColormap(["#0072B2", "#E69F00", "#009E73"])


def mosaic(columns: slice, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Nine cells around random points, each showing one photograph."""
    points = np.random.default_rng(seed).random((9, 2, 1, 1)) * [[[512]], [[256]]]
    truth = np.square(np.indices((512, 256)) - points).sum(axis=1).argmin(axis=0) % 3
    return np.choose(truth, [photo[:, columns] for photo in photographs.values()]), truth


train, train_truth = mosaic(slice(0, 256), seed=0)
image, truth = mosaic(slice(256, 512), seed=1)

start = perf_counter()
segmenter = BlockSegmenter().fit(train, train_truth)
fitted = perf_counter()
result = segmenter.predict(image)
print(f"fit in {fitted - start:.3f} s, segmented in {perf_counter() - fitted:.3f} s")
print(f"error: {np.mean(result != truth):.2%} of the pixels")

figure, axes = plt.subplots(1, 4, figsize=(10, 4), width_ratios=[1, 1, 1, 2], layout="constrained")
panels = {"Image": (image, "gray"), "Result": (result, colours), "Truth": (truth, colours)}
for ax, (title, (values, cmap)) in zip(axes, panels.items()):
    ax.imshow(values, cmap=cmap, interpolation="nearest" if title != "Image" else None)
    ax.set(title=title, xticks=[], yticks=[])
proba = segmenter.predict_proba(image)
for k, name in enumerate(photographs):
    ROCDisplay.from_predictions(truth == k, proba[..., k], name=name, threshold=0.5, ax=axes[3])
axes[3].set_title("Each texture against the rest")
figure.savefig("textures.png", dpi=100)
print("saved textures.png")
