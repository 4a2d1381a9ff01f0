"""Naive Bayes with a histogram for each class and feature."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.categories import (
    Categories,
    CategoryEncoder,
    categorical_mask,
    find_categories,
    merge_categories,
)
from .._data.parameters import checked_priors, floats, integer, number, option
from .._data.sample import Sample
from .._data.sparse import SparseRows
from .._data.tables import checked_table
from .._decision.bayes_rule import BayesRule
from .._decision.classifier import ProbabilisticClassifier
from .._decision.discriminant import Discriminant
from .._decision.streaming import StreamingClassifier, classes_with_rows
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .._runtime.lazy import lazy
from .counts import Histograms, require_memory_for_bins
from .layout import BinRequest
from .smoothing import estimate_densities
from .sparse import SparseChunks, is_mostly_zeros
from .statistics import HistogramStatistics
from .summarise import summarise


class HistogramNaiveBayes(ProbabilisticClassifier, StreamingClassifier):
    """Naive Bayes with a histogram for each class and feature.

    It takes numbers and categories side by side, and sparse matrices. A missing value, or a
    category that no class has seen, gives no evidence.

    Parameters
    ----------
    bins : int or "auto", default="auto"
        A number gives bins of equal width. Automatic bins are narrow where the values are dense,
        and their number follows the distinct rows of the rarest class. With ``bin_range`` or
        per-class binning they are equal, of Freedman and Diaconis's width [1]_.
    binning : {"shared", "per_class"}, default="shared"
        ``"shared"`` lays one set of bins over the bulk of each feature; values beyond fall in the
        end bins. ``"per_class"`` spans each class's own minimum to maximum and compares densities;
        beyond its range a class gets a floor density that is the same for all classes.
    bin_range : (low, high) or array-like of shape (n_features, 2), optional
        The range to bin. With a number of ``bins`` it fixes the layout, so that ``partial_fit``
        and ``merge`` equal ``fit``. Otherwise they come close to it.
    alpha : float or "auto", default="auto"
        A number is added to every count. ``"auto"`` borrows from neighbouring bins and from the
        other classes, the more the rarer a class is. For the textbook's models, which a number of
        ``bins`` or ``categorical_features="all"`` selects, it is Laplace's 1.
    categorical_features : indices, names, boolean mask or "all", optional
        Columns that hold categories, besides a DataFrame's text, categorical and boolean ones.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        By default, the class frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    histograms_ : ndarray of shape (n_classes, n_features, max_bins)
        Weighted counts, before smoothing. A feature with fewer bins leaves the rest at 0.
    bin_edges_ : ndarray of shape (n_classes, n_features, max_bins + 1)
        NaN follows a feature's last edge. A category has a bin of width 1 around its index.
    binning_ : ndarray of shape (n_classes, n_features, 2)
        Each histogram's lower edge and bin width, which is the mean if the widths are unequal.
    n_bins_ : ndarray of shape (n_classes, n_features)
    categories_ : list of length n_features
        A categorical feature's sorted categories, one for each bin; None for a numeric one.
    explain_baseline_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    GaussianBayes : Gaussian classes, which can follow correlations between features.
    ClassDensityDisplay : Draws the histograms.
    sklearn.naive_bayes.CategoricalNB : The same rule, for features that are already codes.

    References
    ----------
    .. [1] D. Freedman and P. Diaconis, "On the histogram as a density estimator: L2 theory",
       Zeitschrift für Wahrscheinlichkeitstheorie und verwandte Gebiete 57, 1981.

    Examples
    --------
    >>> from sklearn_bayesdecision import HistogramNaiveBayes
    >>> X = [[1.0, "red"], [1.2, "red"], [3.0, "blue"], [3.4, "red"]]
    >>> model = HistogramNaiveBayes(bins=2, categorical_features=[1]).fit(X, [0, 0, 1, 1])
    >>> model.predict_proba([[3.1, "green"]])
    array([[0.25, 0.75]])
    """

    _saved: ClassVar = {"histograms": "_histograms"}

    _statistics: HistogramStatistics

    def __init__(
        self,
        bins: int | str = "auto",
        *,
        binning: str = "shared",
        bin_range: Any = None,
        alpha: float | str = "auto",
        categorical_features: Any = None,
        priors: Any = None,
    ) -> None:
        self.bins = bins
        self.binning = binning
        self.bin_range = bin_range
        self.alpha = alpha
        self.categorical_features = categorical_features
        self.priors = priors

    def _checked_settings(self) -> dict[str, Any]:
        bins = integer("bins", self.bins, words=["auto"])
        alpha = number("alpha", self.alpha, words=["auto"])
        is_textbook = bins != "auto" or isinstance(self.categorical_features, str)
        return {
            "kind": option("binning", self.binning, ["shared", "per_class"]),
            "bins": bins,
            "bin_range": None if self.bin_range is None else floats("bin_range", self.bin_range),
            "alpha": 1.0 if alpha == "auto" and is_textbook else alpha,
            "counts_distinct_rows": not is_textbook,
            "priors": checked_priors(self.priors),
        }

    def _summarise(
        self, sample: Sample, classes: Array, settings: dict[str, Any], earlier: Any
    ) -> HistogramStatistics:
        ranges, shape = settings["bin_range"], (self.n_features_in_, 2)
        if ranges is not None and ranges.shape not in ((2,), shape):
            raise ValueError(
                f"bin_range must be (low, high) or of shape {shape}; got {ranges.shape}."
            )
        categorical = categorical_mask(self.categorical_features, sample.schema)
        if earlier is not None:  # a column is undecided until it has shown a value
            if categorical[earlier.numeric].any():
                categorical = categorical & ~earlier.has_numbers()
            categorical = categorical | [known is not None for known in earlier.categories]
        categories: Categories = [None] * len(categorical)
        if categorical.any():
            find = partial(find_categories, mask=categorical)
            categories = sample.reduce_tables(find, merge_categories)
        rows = sample.rows(classes, CategoryEncoder(categories))
        request = BinRequest.of(settings, np.flatnonzero(~categorical))
        with np.errstate(all="ignore"):
            return summarise(rows, categories, request, earlier)

    @lazy
    def _histograms(self) -> Histograms | None:
        check_is_fitted(self)
        request = BinRequest.of(self._settings, self._statistics.numeric)
        return with_blas_limit(lambda: self._statistics.histograms(request))

    def _build_model(self) -> BayesRule:
        statistics, priors = self._statistics, self.priors_
        present = classes_with_rows(self.classes_, statistics.weight, priors)
        densities = estimate_densities(
            statistics, self._histograms, present, self._settings["alpha"]
        )
        return BayesRule(densities, priors, present)

    def discriminant(self) -> Discriminant | None:
        rule = self._model
        return rule if len(self._statistics.numeric) == self.n_features_in_ else None

    @property
    def _products_per_row(self) -> float:
        return self.n_features_in_ * (80 + 2 * len(self.classes_))  # to find a bin, and to add

    def _read(self, X: Any) -> Any:
        rows: Any = self._statistics.encoder(checked_table(self, X, reset=False))
        stays_sparse = isinstance(rows, SparseRows) and is_mostly_zeros(rows)
        return SparseChunks(rows) if stays_sparse else rows

    @lazy
    def categories_(self) -> Categories:
        """Each feature's sorted categories, or None if it is numeric."""
        check_is_fitted(self)
        return list(self._statistics.categories)

    @lazy
    def n_bins_(self) -> Array:
        """The number of bins in use: shape (n_classes, n_features)."""
        sizes = [0 if known is None else len(known) for known in self.categories_]
        n_bins = np.tile(np.array(sizes, dtype=np.int64), (len(self.classes_), 1))
        if self._histograms:
            n_bins[:, self._statistics.numeric] = self._histograms.bins.number
        return n_bins

    @lazy
    def histograms_(self) -> Array:
        """Weighted counts: shape (n_classes, n_features, max_bins)."""
        shape = *self.n_bins_.shape, int(self.n_bins_.max(initial=1))
        require_memory_for_bins(*shape)
        counts = np.zeros(shape)
        if self._histograms:
            numeric = self._histograms.counts
            counts[:, self._statistics.numeric, : numeric.shape[2]] = numeric
        for j, own in enumerate(self._statistics.category_counts):
            if own is not None:
                counts[:, j, : own.shape[1]] = own
        return counts

    @lazy
    def bin_edges_(self) -> Array:
        """The edges of the bins, then NaN: shape (n_classes, n_features, max_bins + 1)."""
        steps = np.arange(self.histograms_.shape[2] + 1)
        edges = np.where(steps <= self.n_bins_[..., None], steps - 0.5, np.nan)
        if self._histograms:
            numeric = self._histograms.bins.edges()
            edges[:, self._statistics.numeric, : numeric.shape[2]] = numeric
        return edges

    @lazy
    def binning_(self) -> Array:
        """Lower edges and mean bin widths: shape (n_classes, n_features, 2)."""
        binning = np.where(self.n_bins_[..., None] > 0, [-0.5, 1.0], 0.0)
        if self._histograms:
            bins = self._histograms.bins
            binning[:, self._statistics.numeric] = np.stack([bins.lower, bins.width], axis=-1)
        return binning
