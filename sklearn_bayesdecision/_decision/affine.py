"""Linear scores that stay exact far from the origin."""

import numpy as np

from .._runtime.arrays import Array, centred, thin_product
from .._runtime.chunks import CHUNK_VALUES

# Terms up to this size may cancel in a score: what is left is good to about 1e-10.
HARMLESS = 1e6


class Affine:
    """The scores ``coef @ (x - centre) + bias``."""

    def __init__(self, coef: Array, bias: Array, centre: Array) -> None:
        self.coef, self.bias, self.centre = np.asfortranarray(coef), bias, centre
        self.intercept = bias - coef @ centre
        self.chunk_rows = max(4 * CHUNK_VALUES // (coef.shape[1] + 4 * len(coef)), 64)
        # Centring is a pass over the rows, spent only where their offset would cost digits.
        far = (abs(coef) @ abs(centre)).max() > HARMLESS / 100
        self._origin = centre if far else None
        self._constant = (bias if far else self.intercept)[:, None]

    def __call__(self, X: Array) -> Array:
        scores = thin_product(self.coef, centred(X, self._origin))
        scores += self._constant
        return scores
