"""Linear scores that stay exact far from the origin."""

from dataclasses import dataclass

import numpy as np

from .._persistence.saved_form import record
from .._runtime.arrays import Array, centred, thin_product
from .._runtime.chunks import CHUNK_VALUES
from .._runtime.lazy import lazy
from .expansion import LinearShortcut

# Terms up to this size may cancel in a score: what is left is good to about 1e-10.
HARMLESS = 1e6


def rows_for_products(n_classes: int, n_features: int) -> int:
    """A chunk stays in cache, unless it must be longer for BLAS to reuse large coefficients."""
    return max(4 * CHUNK_VALUES // (n_features + 4 * n_classes), min(4 * n_classes, 512), 16)


@record("affine")
@dataclass(frozen=True, eq=False)
class Affine:
    """The scores ``coef @ (x - centre) + bias``, from rows (n, d) to (K, n)."""

    coef: Array  # (K, d)
    bias: Array  # (K,)
    centre: Array  # (d,)

    @lazy
    def intercept(self) -> Array:
        return self.bias - self.coef @ self.centre

    @property
    def chunk_rows(self) -> int:
        return rows_for_products(*self.coef.shape)

    @lazy
    def _terms(self) -> tuple[Array, Array | None, Array]:
        """Centring is a pass over the rows, spent only where their offset would cost digits."""
        far = (abs(self.coef) @ abs(self.centre)).max() > HARMLESS / 100
        constant = (self.bias if far else self.intercept)[:, None]
        return np.asfortranarray(self.coef), self.centre if far else None, constant

    def __call__(self, X: Array) -> Array:
        coef, origin, constant = self._terms
        scores = thin_product(coef, centred(X, origin))
        scores += constant
        return scores

    def shortcut(self, offsets: Array | float = 0.0) -> LinearShortcut:
        """Of these scores plus ``offsets`` (K,)."""
        coef, origin, constant = self._terms
        return LinearShortcut(constant[:, 0] + offsets, [coef], origin)
