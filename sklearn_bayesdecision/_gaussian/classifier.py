"""The Gaussian Bayes classifier: QDA, LDA and Gaussian naive Bayes in one."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.distinct import DistinctRows
from .._data.labels import read_labels
from .._data.parameters import floats
from .._data.rows import Rows
from .._data.sample import Sample
from .._data.tables import as_numbers
from .._decision.streaming import StreamingClassifier, seen_features
from .._runtime.arrays import Array
from .base import GaussianClassifier, gaussian_settings
from .model import GaussianSettings
from .moments import KINDS
from .statistics import GaussianStatistics
from .summarise import is_settled


class GaussianBayes(GaussianClassifier, StreamingClassifier):
    """The Bayes rule for one Gaussian in each class.

    Results do not depend on the features' units or offsets. Constant columns are ignored,
    singular classes are shrunk, and NaN is integrated out. With fewer rows than features, no
    matrix of features by features is made.

    Parameters
    ----------
    covariance_type : {"full", "tied", "diag"}, default="full"
        A covariance for each class (QDA), one for all (LDA), or independent features (Gaussian
        naive Bayes).
    shrinkage : "auto", "oas", float in [0, 1] or None, default="auto"
        How far each covariance moves to its target: the pooled variances, scaled to the class's
        own size [1]_. ``"auto"`` is 0 where a covariance is regular and rests on three or more
        distinct rows per feature, and fades to the OAS amount [2]_ otherwise. ``"oas"`` is always
        that amount, and is the counterpart of ``"auto"`` in scikit-learn's LDA. With 0 or None, a
        singular covariance is an error.
    pooling : float in [0, 1], default=0.0
        How far each covariance moves to the pooled one, before shrinkage.
    ddof : {0, 1}, default=0
        0 gives the maximum-likelihood covariances and 1 the unbiased ones.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        By default, the class frequencies. Priors never change a fitted density.
    n_components : int, optional
        How many axes ``transform`` keeps. By default all: at most ``n_classes - 1``.
    tails : "gaussian", "predictive" or float above 2, default="gaussian"
        A number of degrees of freedom gives Student-t classes whose covariance is
        ``covariances_``. ``"predictive"`` integrates out the uncertainty of the means and the
        covariances [3]_.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)
    covariances_ : ndarray
        Of shape (n_classes, n_features, n_features) if full, (n_features, n_features) if tied,
        and (n_classes, n_features) if diagonal. It is built when first asked for.
    shrinkage_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Tied only.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Tied only.
    scalings_ : ndarray of shape (n_features, n_axes)
    xbar_ : ndarray of shape (n_features,)
    explained_variance_ratio_ : ndarray of shape (n_components,)
    explain_baseline_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    GaussianBayesCV : Chooses the covariance type, shrinkage and pooling.
    GaussianMixtureBayes : Several Gaussians in each class.

    References
    ----------
    .. [1] J. H. Friedman, "Regularized discriminant analysis", JASA 84, 1989.
    .. [2] Y. Chen, A. Wiesel, Y. C. Eldar and A. O. Hero, "Shrinkage algorithms for MMSE
       covariance estimation", IEEE Transactions on Signal Processing 58, 2010.
    .. [3] S. Geisser, "Posterior odds for multivariate normal classifications", JRSS B 26, 1964.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_bayesdecision import GaussianBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianBayes().fit(X, y)
    >>> model.score(X, y)
    0.98
    >>> model.predict([[5.0, float("nan"), 1.4, 0.2]])
    array([0])
    """

    def __init__(
        self,
        covariance_type: str = "full",
        *,
        shrinkage: str | float | None = "auto",
        pooling: float = 0.0,
        ddof: int = 0,
        priors: Any = None,
        n_components: int | None = None,
        tails: str | float = "gaussian",
    ) -> None:
        self.covariance_type = covariance_type
        self.shrinkage = shrinkage
        self.pooling = pooling
        self.ddof = ddof
        self.priors = priors
        self.n_components = n_components
        self.tails = tails

    def _current_settings(self) -> GaussianSettings:
        return gaussian_settings(
            self.covariance_type,
            self.shrinkage,
            self.pooling,
            self.ddof,
            self.priors,
            self.n_components,
            self.tails,
        )

    def _checked_settings(self) -> dict[str, Any]:
        return dict(self._current_settings())

    def _summarise(
        self, sample: Sample, classes: Array, settings: dict[str, Any], earlier: Any
    ) -> GaussianStatistics:
        return _gather(settings, sample.rows(classes, as_numbers), earlier)

    def _later_summariser(self, settings: dict[str, Any], earlier: Any) -> Any:
        return partial(_gather, settings) if is_settled(earlier.moments) else None

    @classmethod
    def _assembled(
        cls, like: Any, classes: Array, statistics: GaussianStatistics, settings: Mapping[str, Any]
    ) -> Self:
        """A model with these statistics and settings, on the features that ``like`` has seen."""
        parameters = {name: value for name, value in settings.items() if name != "kind"}
        model = cls(settings["kind"], **parameters)
        model.__dict__.update(seen_features(like))
        model._store(classes, statistics, dict(settings))
        return model

    @classmethod
    def from_parameters(
        cls,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        priors: Any = None,
        classes: ArrayLike | None = None,
        covariance_type: str = "full",
    ) -> Self:
        """Make the Bayes rule for known Gaussians.

        Parameters
        ----------
        means : array-like of shape (n_classes, n_features)
        covariances : array-like
            Positive definite, and shaped as ``covariances_`` is for ``covariance_type``.
        priors : array-like of shape (n_classes,), mapping or "uniform", optional
            In the order of ``means``. Uniform by default.
        classes : array-like of shape (n_classes,), optional
            The label of each row of ``means``; by default 0, 1, ... ``classes_`` is sorted.
        covariance_type : {"full", "tied", "diag"}, default="full"

        Returns
        -------
        GaussianBayes
            A fitted model.
        """
        settings = gaussian_settings(covariance_type, 0.0, 0.0, 0, priors)
        centres = floats("means", means)
        if centres.ndim != 2 or len(centres) < 2 or not centres.size:
            raise ValueError(
                f"means must have a row for each of 2 or more classes; got shape {centres.shape}."
            )
        n_classes = len(centres)
        labels = read_labels(np.arange(n_classes) if classes is None else classes)
        if not len(labels.classes) == len(labels.codes) == n_classes:
            raise ValueError(f"classes must be {n_classes} distinct labels; got {classes!r}.")
        order = labels.codes.argsort()
        if isinstance(settings["priors"], np.ndarray) and len(settings["priors"]) == n_classes:
            priors = settings["priors"] = settings["priors"][order]

        kind, ones = KINDS[covariance_type], np.ones(n_classes)
        scatter = _checked_covariances(covariances, kind.scatter_shape(*centres.shape), kind.kind)
        scatter = scatter * (n_classes if kind.kind == "tied" else 1)
        moments = kind(0 * ones, ones, np.ones_like(centres), centres, 0 * centres, scatter)
        model = cls(covariance_type, shrinkage=0.0, priors=priors)
        model.n_features_in_ = centres.shape[1]
        statistics = GaussianStatistics(moments.select(order), DistinctRows.uncounted(n_classes))
        model._store(labels.classes, statistics, dict(settings))
        _ = model._model
        return model


def _gather(settings: dict[str, Any], rows: Rows, earlier: Any) -> GaussianStatistics:
    is_exact = settings["shrinkage"] == "oas" or settings["tails"] == "predictive"
    return GaussianStatistics.gather(rows, settings["kind"], earlier, counts_exactly=is_exact)


def _checked_covariances(covariances: Any, shape: tuple[int, ...], kind: str) -> Array:
    values = floats("covariances", covariances)
    expected = shape[1:] if kind == "tied" else shape
    if values.shape != expected:
        raise ValueError(f"{kind} covariances must have shape {expected}; got {values.shape}.")
    values = values.reshape(shape)
    matrices = values.reshape(-1, 1, 1) if kind == "diag" else values
    variances = np.einsum("kii->ki", matrices)
    if (variances > 0).all():
        correlations = matrices / np.sqrt(variances[:, :, None] * variances[:, None])
        symmetric = np.allclose(correlations, correlations.swapaxes(1, 2), rtol=0, atol=1e-7)
        if symmetric and (np.linalg.eigvalsh(correlations) > 0).all():
            return values
    raise ValueError("covariances must be symmetric and positive definite.")
