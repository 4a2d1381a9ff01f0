"""More public names."""

from ._image.bayes_segmenter import BayesSegmenter
from ._image.multiscale import MultiscaleFeatures
from ._image.report import AccuracyReport

__all__ = ["AccuracyReport", "BayesSegmenter", "MultiscaleFeatures"]
