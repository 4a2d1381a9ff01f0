"""Find labelled pixels where a stroke has run over the border of its class.

Left in, they would teach a model that every border lies that much further out. A pixel is a stray
only if all of these hold:

- it looks more like another class, which its values set well apart from its own;
- pixels that fit its label lie nearby, but on one side only. So neither a look-alike that a stroke
  crosses, nor a whole stroke that corrects a mistake, is a stray.
"""

import numpy as np
from scipy.spatial import KDTree

from .._runtime.arrays import Array
from .sampling import LabelledPixels, split_by

# In robust standard deviations: between two classes' centres, and of a pixel beyond the usual.
_APART, _ALIKE = 3.5, 3.0
_N_NEIGHBOURS, _FARTHEST = 24, 12.0
# The length of the mean direction to those neighbours: 0 if they lie all around, 1 if in a line.
_ONE_SIDED = 0.6
# Of a class. Fewer strays are noise at true borders; more are a second kind of pixel in it.
_LEAST_SHARE, _LARGEST_SHARE = 0.04, 0.25


def find_strays(values: Array, pixels: LabelledPixels) -> Array:
    """Which of the pixels, with these denoised values (n, d), are strays."""
    classes, is_stray = split_by(pixels.codes), np.zeros(len(values), dtype=bool)
    centres = np.array([np.median(values[own], axis=0) for own in classes])
    deviations = abs(values - centres[pixels.codes])
    spreads = 1.4826 * np.array([np.median(deviations[own], axis=0) for own in classes])
    spreads += 1e-3 * values.std(axis=0) + 1e-30
    reach = np.sqrt(values.shape[1]) + _ALIKE  # a pixel's usual distance from its centre, and more
    for own, centre, spread in zip(classes, centres, spreads):
        gaps = np.linalg.norm((centres - centre) / np.maximum(spreads, spread), axis=1)
        distances = np.linalg.norm(deviations[own] / spread, axis=1)
        far = np.flatnonzero(distances > _APART / 2)
        is_other = np.zeros(len(own), dtype=bool)
        for k in np.flatnonzero(gaps > _APART):
            to_other = np.linalg.norm((values[own[far]] - centres[k]) / spreads[k], axis=1)
            is_other[far] |= to_other < np.minimum(distances[far], reach)
        suspects, fitting = own[is_other], own[~is_other]
        if _LEAST_SHARE < is_other.mean() < _LARGEST_SHARE and len(fitting) >= _N_NEIGHBOURS:
            strays = suspects[_at_an_end(pixels.positions[suspects], pixels.positions[fitting])]
            is_stray[strays] = len(strays) > _LEAST_SHARE * len(own)
    return is_stray


def _at_an_end(suspects: Array, fitting: Array) -> Array:
    """For positions (m, 1 + ndim), whether those of ``fitting`` lie near, and on one side."""
    apart = np.r_[1e6, np.ones(suspects.shape[1] - 1)]  # puts different images far apart
    suspects, fitting = suspects * apart, fitting * apart
    distances, nearest = KDTree(fitting).query(suspects, _N_NEIGHBOURS)
    directions = (fitting[nearest] - suspects[:, None]) / distances[..., None]
    is_near = (distances[:, 0] <= _FARTHEST) & (distances[:, -1] <= 4 * _FARTHEST)
    return is_near & (np.linalg.norm(directions.mean(axis=1), axis=1) > _ONE_SIDED)
