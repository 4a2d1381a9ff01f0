"""
Segment a volume from one labelled slice
========================================

The volume is synthetic: pores in a solid, under noise as strong as their contrast, in slices that
lie twice as far apart as the pixels. The map is written to a file a tile at a time, as one that is
larger than memory would be.
"""

from tempfile import TemporaryFile

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from sklearn_bayesdecision import BayesSegmenter, SegmentationDisplay

rng = np.random.default_rng(0)
field = gaussian_filter(rng.normal(size=(24, 96, 96)), (2, 4, 4))
truth = np.where(field > 0.5 * field.std(), 2, 1)
volume = rng.normal(-truth)
strokes = np.zeros_like(truth)
strokes[5] = truth[5]

segmenter = BayesSegmenter(ndim=3, spacing=(2, 1, 1), unlabeled=0).fit(volume, strokes)
with TemporaryFile() as file:
    labels = segmenter.predict(volume, out=np.memmap(file, np.uint8, "w+", shape=volume.shape))
    print(f"porosity: {np.mean(labels == 2):.1%}, truly {np.mean(truth == 2):.1%}")
    print(f"error: {np.mean(labels != truth):.1%} of the voxels")

SegmentationDisplay.from_estimator(
    segmenter, volume, truth, slice_index=16, class_names=["solid", "pore"]
)
plt.show()
