"""Bayes decision rules for scikit-learn."""

from ._decision.cost_scorer import CostScorer, cost_scorer
from ._decision.costs import bayes_decision
from ._decision.minimum_risk import MinimumRiskClassifier
from ._decision.neighbors import mean_distance_tiebreak
from ._decision.scores import class_score
from ._gaussian.classifier import GaussianBayes
from ._gaussian.search import GaussianBayesCV
from ._histogram.classifier import HistogramNaiveBayes
from ._image.bayes_segmenter import BayesSegmenter
from ._image.block_segmenter import BlockSegmenter
from ._image.dct import ZigZagDCT
from ._image.dominant import DominantCoefficient
from ._image.multiscale import MultiscaleFeatures
from ._image.patches import PatchExtractor
from ._image.pixel_scorer import PixelScorer, pixel_scorer
from ._image.report import AccuracyReport
from ._kernel.classifier import KernelDensityBayes
from ._linear.classifier import LeastSquaresLinearClassifier
from ._linear.gradient_descent import GradientDescentRegressor
from ._mixture.classifier import GaussianMixtureBayes
from ._persistence.saved_form import pickle_by_public_name, restore
from ._plot.density import ClassDensityDisplay
from ._plot.evidence import EvidenceDisplay
from ._plot.projection import ProjectionDisplay
from ._plot.roc import ROCDisplay
from ._plot.segmentation import SegmentationDisplay
from ._roc.curve import ROCCurve, ROCPoint
from ._roc.delong import AUCComparison, compare_auc
from ._roc.multiclass import multiclass_auc
from ._roc.sweep import roc_sweep
from ._roc.transformer import ROCTransformer
from ._stacking.classifier import StackedBayes

__version__ = "0.2.0"

__all__ = [
    "AUCComparison",
    "AccuracyReport",
    "BayesSegmenter",
    "BlockSegmenter",
    "ClassDensityDisplay",
    "CostScorer",
    "DominantCoefficient",
    "EvidenceDisplay",
    "GaussianBayes",
    "GaussianBayesCV",
    "GaussianMixtureBayes",
    "GradientDescentRegressor",
    "HistogramNaiveBayes",
    "KernelDensityBayes",
    "LeastSquaresLinearClassifier",
    "MinimumRiskClassifier",
    "MultiscaleFeatures",
    "PatchExtractor",
    "PixelScorer",
    "ProjectionDisplay",
    "ROCCurve",
    "ROCDisplay",
    "ROCPoint",
    "ROCTransformer",
    "SegmentationDisplay",
    "StackedBayes",
    "ZigZagDCT",
    "bayes_decision",
    "class_score",
    "compare_auc",
    "cost_scorer",
    "mean_distance_tiebreak",
    "multiclass_auc",
    "pixel_scorer",
    "roc_sweep",
]


# Pickles name this module alone, so that private files are free to move.
restore.__module__ = __name__
for _public in map(globals().get, __all__):
    if isinstance(_public, type):
        pickle_by_public_name(_public)
    else:
        _public.__module__ = __name__
