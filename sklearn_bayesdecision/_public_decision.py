"""More public names."""

from ._decision.scores import class_score
from ._plot.evidence import EvidenceDisplay
from ._roc.multiclass import multiclass_auc

__all__ = ["EvidenceDisplay", "class_score", "multiclass_auc"]
