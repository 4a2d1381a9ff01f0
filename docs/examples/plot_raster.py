"""
Land cover from strokes on a many-band raster
=============================================

The raster is synthetic: 60 ``uint16`` bands, twelve crops in fields with tracks between them, a
corner without data, and a cloud that belongs to no class.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter1d

from sklearn_bayesdecision import BayesSegmenter, SegmentationDisplay

rng = np.random.default_rng(0)
rows, columns = np.indices((180, 180))
truth = 1 + rng.permutation(36).reshape(6, 6)[rows // 30, columns // 30] % 12
truth[(columns % 60 < 2) | (rows % 90 < 2)] = 13
spectra = 3000 + gaussian_filter1d(rng.normal(0, 300, (60, 14)), 4, axis=0)
raster = rng.normal(spectra[:, truth], 300).astype(np.uint16)  # (bands, rows, columns)
cloud, outside = np.hypot(rows - 135, columns - 140) < 12, rows + columns < 40
raster[:, cloud] += 2500
raster[:, outside] = 0
truth[cloud | outside] = 0
strokes = np.where(rows % 30 // 2 == 7, truth, 0)

segmenter = BayesSegmenter(channel_axis=0, unlabeled=0, nodata=0, min_typicality=1e-9)
segmenter.fit(raster, strokes)
print(segmenter.accuracy_report(raster, np.where(strokes, 0, truth)))
print(f"cloud left unlabeled: {np.mean(segmenter.predict(raster)[cloud] == 0):.0%}")

names = [*(f"crop {k}" for k in range(1, 13)), "track"]
SegmentationDisplay.from_estimator(
    segmenter, raster, truth, strokes=strokes, class_names=names, bands=(45, 25, 10), opacity=0.8
)
plt.show()
