"""Bayes decision rules for scikit-learn."""

from ._classifiers.gaussian import GaussianBayes
from ._classifiers.gaussian_cv import GaussianBayesCV
from ._classifiers.histogram import HistogramNaiveBayes
from ._classifiers.least_squares import LeastSquaresLinearClassifier
from ._classifiers.minimum_risk import MinimumRiskClassifier
from ._classifiers.mixture import GaussianMixtureBayes
from ._decision import CostScorer, bayes_decision, cost_scorer
from ._image.dct import ZigZagDCT
from ._image.dominant import DominantCoefficient
from ._image.patches import PatchExtractor
from ._image.pixel_scorer import PixelScorer, pixel_scorer
from ._image.segmenter import BlockSegmenter
from ._neighbors import mean_distance_tiebreak
from ._plot.density import ClassDensityDisplay
from ._plot.roc import ROCDisplay
from ._plot.segmentation import SegmentationDisplay
from ._regression import GradientDescentRegressor
from ._roc.curve import ROCCurve, ROCPoint
from ._roc.delong import AUCComparison, compare_auc
from ._roc.sweep import roc_sweep
from ._roc.transformer import ROCTransformer

__version__ = "0.1.0"

__all__ = [
    "AUCComparison",
    "BlockSegmenter",
    "ClassDensityDisplay",
    "CostScorer",
    "DominantCoefficient",
    "GaussianBayes",
    "GaussianBayesCV",
    "GaussianMixtureBayes",
    "GradientDescentRegressor",
    "HistogramNaiveBayes",
    "LeastSquaresLinearClassifier",
    "MinimumRiskClassifier",
    "PatchExtractor",
    "PixelScorer",
    "ROCCurve",
    "ROCDisplay",
    "ROCPoint",
    "ROCTransformer",
    "SegmentationDisplay",
    "ZigZagDCT",
    "bayes_decision",
    "compare_auc",
    "cost_scorer",
    "mean_distance_tiebreak",
    "pixel_scorer",
    "roc_sweep",
]

# Pickles then name the public path, so that private files are free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
