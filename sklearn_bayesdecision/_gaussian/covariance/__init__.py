"""The forms of covariance. Each is a ``Covariance``, an ``Estimate`` and a line in this table."""

from typing import Any

from ..._runtime.arrays import Array
from ..moments import DiagonalMoments, FullMoments, Moments, TiedMoments
from ..row_moments import RowMoments
from .cholesky import CholeskyEstimate
from .diagonal import DiagonalEstimate
from .estimate import Estimate
from .low_rank_estimate import LowRankEstimate

_FORMS: dict[type[Moments], type[Estimate]] = {
    DiagonalMoments: DiagonalEstimate,
    FullMoments: CholeskyEstimate,
    TiedMoments: CholeskyEstimate,
    RowMoments: LowRankEstimate,
}


def estimate_covariances(moments: Moments, evidence: Array, **options: Any) -> Estimate:
    """The ``Estimate`` in the form that suits these moments."""
    return _FORMS[type(moments)](moments, evidence, **options)
