"""The Parzen rule as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from .._base import atomic
from .._data.labels import require_two_classes
from .._data.parameters import checked_priors, class_priors, integer, number
from .._data.sample import read_sample
from .._data.tables import as_numbers
from .._decision.bayes_rule import BayesRule, Density
from .._decision.classifier import ProbabilisticClassifier
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .._runtime.memory import require_memory
from .densities import fit_parzen
from .sample import draw_observations


class SampledClassifier(ProbabilisticClassifier):
    """A classifier whose model is made at ``fit``. Its statistics are the classes' weights."""

    priors: Any
    random_state: Any

    @property
    def _class_weights(self) -> Array:
        return self._statistics

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _check_classes(self, classes: Array) -> None:
        require_two_classes(classes, type(self).__name__)
        class_priors(checked_priors(self.priors), classes, np.ones(len(classes)))

    def _store_density(self, classes: Array, class_weights: Array, density: Density) -> None:
        self._store(classes, class_weights, {"priors": checked_priors(self.priors)})
        self._model = BayesRule(density, self.priors_, np.ones(len(classes), dtype=bool))


class KernelDensityBayes(SampledClassifier):
    """The Parzen rule: each class's density is a sum of Gaussian kernels on its training rows.

    It follows boundaries of any shape, and suits tables of a few to some dozens of numeric columns
    that all matter. Each column is measured in its own standard deviation, which gross outliers do
    not enter, so units make no difference. Constant columns are left out. NaN is integrated out,
    and so is a sentinel: one repeated value far from all others, such as -9999.

    Parameters
    ----------
    bandwidth : "auto" or float, default="auto"
        The kernel's standard deviation, in those of the columns. "auto" takes the one with the
        least leave-one-out log loss. A row is left out together with its copies.
    priors : None, "uniform", array-like of shape (n_classes,) or mapping, default=None
        By default the classes' shares of the weight.
    max_rows : int, default=10_000
        The most rows to keep. Past it, each class is summarised by a weighted sample of its
        distinct rows, in which rare classes get more than their share. That bounds the size of the
        model and the cost of a prediction.
    random_state : int, RandomState or None, default=0
        Chooses those rows, and the ones that judge a bandwidth.

    Attributes
    ----------
    bandwidth_ : float
    scale_ : ndarray of shape (n_features,)
        Each column's standard deviation, with gross outliers clipped.
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    See Also
    --------
    StackedBayes : Pools a Parzen rule with other models, and takes text and dates too.
    GaussianMixtureBayes : A few Gaussians for each class, in place of one for each row.

    References
    ----------
    E. Parzen, "On estimation of a probability density function and mode", 1962.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_bayesdecision import KernelDensityBayes
    >>> X, y = make_moons(400, noise=0.15, random_state=0)
    >>> KernelDensityBayes().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95
    True
    """

    def __init__(
        self,
        bandwidth: float | str = "auto",
        *,
        priors: Any = None,
        max_rows: int = 10_000,
        random_state: Any = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.priors = priors
        self.max_rows = max_rows
        self.random_state = random_state

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers: an array, a sparse matrix, a pandas or polars DataFrame, or Dask's.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: 2 is the row twice, and 0 is no row.

        Returns
        -------
        self
        """
        bandwidth = number("bandwidth", self.bandwidth, 1e-6, 1e6, words=["auto"])
        max_rows, seed = integer("max_rows", self.max_rows), self._seed()
        given = read_sample(self, X, y, sample_weight, reset=True)
        self._check_classes(given.classes)
        rows = given.rows(given.classes, as_numbers)
        require_memory(
            64 * min(rows.n_rows, max_rows) * rows.n_features,
            "The kernels",
            "Lower max_rows, or use fewer columns.",
        )
        sample = draw_observations(rows, max_rows, seed)
        densities = with_blas_limit(
            lambda: fit_parzen(sample, None if bandwidth == "auto" else bandwidth)
        )
        self._store_density(given.classes, sample.class_weights, densities)
        self.bandwidth_, self.scale_ = densities.bandwidth, densities.scale.copy()
        return self
