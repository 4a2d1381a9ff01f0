"""
Segment a micrograph from a few strokes
=======================================

scikit-image's picture of colonic glands is stained brown for the protein FHL2 and counterstained
blue. Ten strokes tell apart the stained glands, the tissue between them and their hollow insides.
The picture is saved as ``micrograph.png``.
"""

from time import perf_counter

import numpy as np
from scipy.ndimage import grey_dilation
from skimage import data, draw

from sklearn_bayesdecision import BayesSegmenter, SegmentationDisplay

image = data.immunohistochemistry()
names = {1: "gland", 2: "stroma", 3: "lumen"}
ends = {  # row and column of each stroke's start and end
    1: [(120, 40, 210, 200), (70, 352, 200, 405), (300, 52, 440, 85), (325, 300, 420, 360)],
    2: [(265, 200, 360, 225), (310, 440, 430, 470), (430, 190, 490, 230), (60, 470, 190, 495)],
    3: [(320, 12, 410, 35), (95, 333, 180, 371)],
}
strokes = np.zeros(image.shape[:2], np.uint8)
for label, lines in ends.items():
    for line in lines:
        strokes[draw.line(*line)] = label
strokes = grey_dilation(strokes, size=5)  # the brush's width

start = perf_counter()
segmenter = BayesSegmenter(channel_axis=-1, unlabeled=0).fit(image, strokes)
fitted = perf_counter()
labels = segmenter.predict(image)
print(f"fit in {fitted - start:.2f} s, segmented in {perf_counter() - fitted:.2f} s")
for label, name in names.items():
    print(f"{name}: {np.mean(labels == label):.0%} of the picture")

display = SegmentationDisplay.from_estimator(segmenter, image, strokes=strokes, class_names=names)
display.figure_.savefig("micrograph.png", dpi=100)
print("saved micrograph.png")
