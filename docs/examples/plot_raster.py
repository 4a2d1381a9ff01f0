"""
Land cover from scribbles on a many-band raster
===============================================

The raster is synthetic: six ``uint16`` bands, a corner without data, and a cloud that belongs to no
class. A 1x1 patch is the classic maximum-likelihood classifier; a little smoothing cleans it up.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from sklearn_bayesdecision import BlockSegmenter, SegmentationDisplay

rng = np.random.default_rng(0)
truth = 1 + gaussian_filter(rng.normal(size=(4, 300, 300)), (0, 18, 18)).argmax(axis=0)
spectra = rng.normal(3000, 170, (6, 5))
raster = rng.normal(spectra[:, truth], 200).astype(np.uint16)  # (bands, rows, columns)
rows, columns = np.indices(truth.shape)
cloud, outside = np.hypot(rows - 215, columns - 220) < 22, rows + columns < 70
raster[:, cloud] += 1500
raster[:, outside] = 0
truth[cloud | outside] = 0
scribbles = np.where(rows % 60 == 30, truth, 0)

segmenter = BlockSegmenter(
    patch_size=(1, 1), channel_axis=0, unlabeled=0, nodata=0, min_typicality=1e-6
)
segmenter.fit(raster, scribbles)
for smoothing in (0, 1.5):
    segmenter.set_params(smoothing=smoothing)
    print(f"smoothing={smoothing}: accuracy {segmenter.score(raster, truth):.3f}")
print(f"cloud left unlabeled: {np.mean(segmenter.predict(raster)[cloud] == 0):.0%}")

SegmentationDisplay.from_estimator(segmenter, raster, truth)
plt.show()
