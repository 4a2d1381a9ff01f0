"""The unit-free coordinates in which covariances are judged, shrunk and factored.

Of d columns, a are active: they vary. Their span has rank r, which is less than a if some are
combinations of others.
"""

from dataclasses import dataclass

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, spread_out
from .._runtime.lazy import lazy


@record("standardizer")
@dataclass(frozen=True, eq=False)
class Standardizer:
    """Keeps the active columns, divides them by their pooled deviation, and may project them."""

    active: Array  # (d,) bool
    scale: Array  # (d,) 1 where a column is not active
    basis: Array | None = None  # (a, r) orthonormal; None if the rows span all a directions
    spanning: Array | None = None  # (r,) active columns that determine the others

    @lazy
    def active_scale(self) -> Array:
        return self.scale[self.active]

    @property
    def n_active(self) -> int:
        return len(self.active_scale)

    @property
    def rank(self) -> int:
        return self.n_active if self.basis is None else self.basis.shape[1]

    @property
    def log_volume(self) -> float:
        """Log of the volume of a unit cube, measured on the columns that determine the rest."""
        log_scale = np.log(self.active_scale)
        if self.basis is None:
            return float(log_scale.sum())
        return log_scale[self.spanning].sum() + np.linalg.slogdet(self.basis[self.spanning])[1]

    def unprojected(self) -> "Standardizer":
        return self if self.basis is None else Standardizer(self.active, self.scale)

    def select(self, values: Array) -> Array:
        """From (..., d) to the active columns (..., a). It may be ``values`` itself."""
        return values if self.n_active == len(self.active) else values[..., self.active]

    def expand(self, values: Array) -> Array:
        """From the active columns (..., a) to (..., d), with 0 in the others."""
        if self.n_active == len(self.active):
            return values
        return spread_out(values.T, self.active, len(self.active)).T

    def deviations(self, X: Array, centre: Array) -> Array:
        """Rows (..., d) less ``centre``, standardised: a new array (..., a)."""
        deviations = np.subtract(self.select(X), self.select(centre), dtype=np.float64, order="C")
        deviations /= self.active_scale
        return deviations

    def acting_on_rows(self, maps: Array) -> Array:
        """From linear maps (..., a) of standardised rows to the same maps (..., d) of raw ones."""
        return self.expand(maps / self.active_scale)

    def standardise(self, covariances: Array) -> Array:
        """From matrices (..., d, d) in the data's units to (..., a, a). It may overwrite them."""
        covariances = self.select(self.select(covariances).swapaxes(-1, -2)).swapaxes(-1, -2)
        covariances /= np.outer(self.active_scale, self.active_scale)
        return covariances

    def in_units(self, standardised: Array) -> Array:
        """From matrices (..., a, a) back to (..., d, d)."""
        wider = self.expand(self.expand(standardised).swapaxes(-1, -2))
        return wider * np.outer(self.scale, self.scale)

    def project(self, standardised: Array) -> Array:
        """From matrices (..., a, a) to the span's own (..., r, r)."""
        return standardised if self.basis is None else self.basis.T @ standardised @ self.basis

    def off_span(self, deviations: Array) -> Array:
        """The part of standardised rows (..., a) that the projection drops."""
        if self.basis is None:
            return np.zeros_like(deviations)
        return deviations - deviations @ self.basis @ self.basis.T
