"""More public names."""

from ._kernel.classifier import KernelDensityBayes
from ._stacking.classifier import StackedBayes

__all__ = ["KernelDensityBayes", "StackedBayes"]
