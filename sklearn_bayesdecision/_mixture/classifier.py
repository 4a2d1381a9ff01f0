"""The Bayes rule for a Gaussian mixture in each class."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._base import atomic
from .._data.parameters import checked_priors, integer, number, option
from .._data.rows import Table
from .._data.sample import read_training_table
from .._decision.classifier import ProbabilisticClassifier
from .._gaussian.covariance.estimate import Estimate
from .._gaussian.moments import KINDS, require_memory_for_moments
from .._gaussian.statistics import GaussianStatistics
from .._runtime.arrays import Array, take_rows
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .._runtime.memory import require_memory
from .densities import MixtureRule
from .em import ClassEM, ClassFit, mixture_densities
from .ties import tie_chances, widening_for


class GaussianMixtureBayes(ProbabilisticClassifier):
    """The Bayes rule for a Gaussian mixture in each class [1]_, fitted by EM.

    Like :class:`GaussianBayes`, it does not depend on the features' units, shrinks the components
    that have too few rows, and integrates NaN out. Given ``random_state``, the fit does not depend
    on the order of the rows or the names of the classes either. In a column of counts or flags,
    components are widened, so that none collapses on a single value.

    Parameters
    ----------
    n_components : int, default=4
        Components in each class. Those that a class has no rows for get a weight of 0.
    covariance_type : {"full", "tied", "diag"}, default="full"
        ``"tied"`` shares one covariance among the components of a class.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        By default, the class frequencies.
    random_state : int or RandomState, optional
        Seeds the k-means start.
    n_init : int, default=1
        Starts for each class; the likeliest result is kept.
    max_iter : int, default=200
        Past this many EM steps a ``ConvergenceWarning`` names the class.
    tol : float, default=1e-3
        EM stops when the log likelihood per row changes by less.
    verbose : int or bool, default=0
        Whether to print each step's log likelihood.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    weights_ : ndarray of shape (n_classes, n_components)
    means_ : ndarray of shape (n_classes, n_components, n_features)
    covariances_ : ndarray
        For each class, as in ``GaussianMixture``: shape (K, C, d, d), (K, d, d) or (K, C, d).
    n_iter_ : int
        The most steps that any class took.
    converged_ : bool
        Whether EM converged for every class.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    GaussianBayes : One Gaussian in each class.

    References
    ----------
    .. [1] T. Hastie and R. Tibshirani, "Discriminant analysis by Gaussian mixtures", JRSS B 58,
       1996.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_bayesdecision import GaussianMixtureBayes
    >>> X, y = make_moons(400, noise=0.1, random_state=0)
    >>> GaussianMixtureBayes(random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    _model: MixtureRule

    def __init__(
        self,
        n_components: int = 4,
        *,
        covariance_type: str = "full",
        priors: Any = None,
        random_state: Any = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-3,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.priors = priors
        self.random_state = random_state
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a mixture to each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: 2 is the row twice, and 0 is no row.

        Returns
        -------
        self
        """
        kind = option("covariance_type", self.covariance_type, KINDS)
        settings = {"kind": kind, "priors": checked_priors(self.priors)}
        for name in ("n_components", "n_init", "max_iter"):
            integer(name, getattr(self, name))
        number("tol", self.tol)
        classes, table = read_training_table(self, X, y, sample_weight, settings["priors"])

        class_kind, n_gaussians = (
            "diag" if kind == "diag" else "full",
            len(classes) * self.n_components,
        )
        require_memory_for_moments(KINDS[class_kind], n_gaussians, table.n_features)
        statistics = GaussianStatistics.gather(table, class_kind, as_matrices=True)
        whole = with_blas_limit(statistics.estimate)
        fits, widening = with_blas_limit(lambda: self._fit_classes(table, whole, classes))
        self.n_iter_ = max(fit.n_steps for fit in fits)
        self.converged_ = all(fit.converged for fit in fits)
        self._store(classes, statistics, settings)
        densities = with_blas_limit(lambda: mixture_densities(fits, whole, widening))
        self._model = MixtureRule(densities, self.priors_.copy(), np.ones(len(classes), bool))
        if not self.converged_:
            late = [label for label, fit in zip(classes.tolist(), fits) if not fit.converged]
            warnings.warn(
                f"EM did not converge in {self.max_iter} steps for the classes {late}. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _fit_classes(
        self, table: Table, whole: Estimate, classes: Array
    ) -> tuple[list[ClassFit], Array]:
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_init)
        order, bounds = table.by_class()
        require_memory(
            8 * np.diff(bounds).max() * table.n_features,
            "A dense copy of the largest class",
            "Use GaussianBayes, or fewer rows.",
        )

        def rows_of_class(k: int) -> tuple[Array, Array]:
            rows = order[bounds[k] : bounds[k + 1]]
            weights = np.ones(len(rows)) if table.weights is None else table.weights[rows]
            return take_rows(table.X, rows), weights * (whole.evidence[k] / weights.sum())

        # All classes are widened alike, or the widening itself would favour one.
        ties = [tie_chances(*rows_of_class(k)) for k in range(len(classes))]
        units, kind, fits = whole.standardizer, KINDS[self.covariance_type], []
        widening = units.select(np.average(widening_for(np.array(ties)), 0, whole.evidence))
        widening *= self.n_components > 1
        for k in range(len(classes)):
            X, weights = rows_of_class(k)
            X -= whole.means[k]
            X[:, ~units.active] = 0.0
            em = ClassEM(X, weights, whole, k, kind, self.n_components, widening)
            report = partial(self._report, classes.tolist()[k])
            runs = (
                em.run(np.random.default_rng(seed), self.max_iter, self.tol, report)
                for seed in seeds
            )
            fits.append(max(runs, key=lambda fit: fit.log_likelihood))
        return fits, widening

    def _report(self, label: Any, step: int, log_likelihood: float) -> None:
        if self.verbose:
            print(f"class {label!r}, step {step}: log likelihood {log_likelihood:.5f}", flush=True)

    @lazy
    def weights_(self) -> Array:
        """Each component's share of its class: shape (n_classes, n_components)."""
        return self._model.density.weights.copy()

    @lazy
    def means_(self) -> Array:
        """Shape (n_classes, n_components, n_features)."""
        mixtures = self._model.density
        return mixtures.components.means[mixtures.stand_ins]

    @lazy
    def covariances_(self) -> Array:
        """Shape (K, C, d, d), (K, d, d) if tied, or (K, C, d) if diagonal."""
        mixtures = self._model.density
        covariances = mixtures.components.covariance.to_dense()[mixtures.stand_ins]
        return covariances[:, 0] if self._settings["kind"] == "tied" else covariances
