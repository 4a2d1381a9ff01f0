"""What the transformers that learn nothing share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._base import Estimator
from .._data.tables import check_input_features
from .._runtime.arrays import Array


class StatelessTransformer(TransformerMixin, Estimator):
    """``fit`` only checks the input and notes its form, for later calls to be compared with."""

    n_features_in_: int
    _output_names: Callable[..., list[str]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            Needed before ``fit``, to tell the width of the input.

        Returns
        -------
        ndarray of str
        """
        width: Any = None if input_features is None else np.size(input_features)
        if hasattr(self, "n_features_in_"):
            width = len(check_input_features(self, input_features))
        return np.array(self._output_names(width), dtype=object)

    def _known(self, width: int | None) -> int:
        if width is None:
            raise NotFittedError(
                f"{type(self).__name__} needs a fit to know the width of its input."
            )
        return width
