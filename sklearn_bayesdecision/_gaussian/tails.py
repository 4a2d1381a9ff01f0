"""Student-t classes: the same distances as Gaussians, under heavier tails."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc, gammaln

from .._persistence.saved_form import record
from .._runtime.arrays import Array
from .covariance.estimate import Estimate
from .densities import Measure

# Up to this many rows for each distinct one, equal rows are ties of rounding, not repeats.
_MERE_TIES = 1.1
_LARGEST = float(np.finfo(np.float64).max)


@record("student tails")
@dataclass(frozen=True, eq=False)
class StudentTails:
    dof: Array  # (K,) degrees of freedom
    stretch: Array  # (K,) the shape matrix over the covariance
    by_column: bool  # whether each feature has a t distribution of its own

    def log_likelihood(self, measure: Measure) -> Array:
        """From a Gaussian measure (..., K, n) to the log densities under these tails."""
        dof, size = self.dof[:, None], measure.dimensions
        width = dof * self.stretch[:, None]
        sizes = np.arange(size.min(initial=0), size.max(initial=0) + 1)
        at = size.astype(np.intp)
        constants = gammaln((dof + sizes) / 2) - gammaln(dof / 2) - sizes / 2 * np.log(width / 2)
        constants = constants[np.arange(len(dof))[:, None], at - int(sizes[0])]
        falls = (dof + size) / 2 * np.log1p(np.minimum(measure.distances / width, _LARGEST))
        return measure.log_norms + constants - falls

    def tail_probability(self, measure: Measure) -> Array:
        size = np.maximum(measure.dimensions, 1)
        return fdtrc(size, self.dof[:, None], measure.distances / (size * self.stretch[:, None]))

    def radii(self, k: int, shape: tuple[int, int], rng: Any) -> Array:
        """Random factors that turn normal rows of ``shape`` into those of class ``k``."""
        draws = rng.chisquare(self.dof[k], shape if self.by_column else (shape[0], 1))
        return np.sqrt(self.stretch[k] * self.dof[k] / draws)

    def select(self, classes: slice) -> "StudentTails":
        return StudentTails(self.dof[classes], self.stretch[classes], self.by_column)


def estimate_tails(
    setting: str | float, estimate: Estimate, shrinkage: Array, left_out: tuple[int, int] = (0, 0)
) -> StudentTails | None:
    """Resolve the parameter ``tails``. ``left_out`` rows are taken from each class and from all."""
    n_classes = len(estimate.means)
    if setting == "gaussian":
        return None
    if not isinstance(setting, str):
        return StudentTails(np.full(n_classes, setting), np.full(n_classes, 1 - 2 / setting), False)

    # Geisser's rule: dof = rows - means - features + 1. Shrinkage by a share adds that share of
    # prior rows to the total, and takes that share off the features that must be estimated.
    rows, size = estimate.moments.rows, estimate.features_per_covariance
    rows = np.where(rows <= _MERE_TIES * estimate.evidence, rows, estimate.evidence)
    own = np.maximum(rows - left_out[0], 1.0)
    pooling = 1.0 if len(estimate.variances) < n_classes else estimate.pooling
    per_covariance = (1 - pooling) * own + pooling * (rows.sum() - left_out[1])
    n_means, kept = 1 + pooling * (n_classes - 1), np.maximum(1 - shrinkage, 1e-6)
    total = per_covariance / kept
    dof = np.maximum(total - n_means - kept * np.minimum(size, per_covariance - n_means), 0.0) + 1
    divisor = np.maximum(total - estimate.ddof * n_means, 1.0)
    return StudentTails(dof, (1 + 1 / own) * divisor / dof, size < estimate.rank)
