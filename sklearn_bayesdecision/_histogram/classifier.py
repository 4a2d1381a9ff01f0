"""Naive Bayes with a histogram for each class and feature."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.categories import CategoryEncoder, categorical_mask, find_categories
from .._data.parameters import checked_priors, floats, integer, number, option
from .._data.rows import Rows
from .._data.sample import Sample
from .._data.tables import checked_table
from .._decision.classifier import ProbabilisticClassifier
from .._decision.discriminant import Discriminant
from .._decision.posterior import BayesRule
from .._decision.streaming import StreamingClassifier, classes_with_rows
from .._runtime.arrays import Array, spread_out
from .bins import Bins, lay_out
from .counts import (
    Categories,
    Histograms,
    count_rows,
    merge_categories,
    require_memory_for_bins,
    with_categories,
)
from .densities import HistogramDensities
from .quartiles import Columns


class HistogramNaiveBayes(ProbabilisticClassifier, StreamingClassifier):
    """Naive Bayes with a histogram for each class and feature.

    It takes numbers and categories side by side. A missing value, or a category that no class
    has seen, gives no evidence.

    Parameters
    ----------
    bins : int or "auto", default="auto"
        The number of bins, or the Freedman-Diaconis rule for each feature, up to 512.
    binning : {"shared", "per_class"}, default="shared"
        ``"shared"`` lays one set of bins over the bulk of each feature; values beyond fall in the
        end bins. ``"per_class"`` spans each class's own minimum to maximum and compares densities;
        beyond its range a class gets a floor density that is the same for all classes.
    bin_range : (low, high) or array-like of shape (n_features, 2), optional
        The range to bin. With a number of ``bins`` it fixes the layout, so that ``partial_fit``
        and ``merge`` equal ``fit``.
    alpha : float, default=1.0
        Added to every count.
    categorical_features : indices, names, boolean mask or "all", optional
        By default, a DataFrame's text, categorical and boolean columns.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        By default, the class frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    histograms_ : ndarray of shape (n_classes, n_features, max_bins)
        Weighted counts, before smoothing. A feature with fewer bins leaves the rest at 0.
    binning_ : ndarray of shape (n_classes, n_features, 2)
        Each histogram's lower edge and bin width.
    n_bins_ : ndarray of shape (n_classes, n_features)
    categories_ : list of length n_features
        A categorical feature's sorted categories, one for each bin; None for a numeric one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    Examples
    --------
    >>> from sklearn_bayesdecision import HistogramNaiveBayes
    >>> X = [[1.0, "red"], [1.2, "red"], [3.0, "blue"], [3.4, "red"]]
    >>> model = HistogramNaiveBayes(bins=2, categorical_features=[1]).fit(X, [0, 0, 1, 1])
    >>> model.predict_proba([[3.1, "green"]])
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        bins: int | str = "auto",
        *,
        binning: str = "shared",
        bin_range: Any = None,
        alpha: float = 1.0,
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
        return {
            "kind": option("binning", self.binning, ["shared", "per_class"]),
            "bins": integer("bins", self.bins, words=["auto"]),
            "alpha": number("alpha", self.alpha),
            "priors": checked_priors(self.priors),
        }

    def _summarise(
        self, sample: Sample, classes: Array, settings: dict[str, Any], earlier: Any
    ) -> Histograms:
        per_class = settings["kind"] == "per_class"
        categorical = categorical_mask(self.categorical_features, sample.schema)
        if earlier is None:
            bins = Bins.empty(len(classes) if per_class else 1, len(categorical))
        else:  # a column is undecided until it has shown a value
            bins = earlier.bins
            categorical = earlier.categorical | (categorical & ~bins.number.any(axis=0))
        categories: Categories = [None] * len(categorical)
        if categorical.any():
            categories = sample.reduce_tables(
                partial(find_categories, mask=categorical), merge_categories
            )
        rows = sample.rows(classes, CategoryEncoder(categories))
        # A feature, or a class's feature, takes its bins from the first batch that shows it.
        lacking = bins.number[classes.searchsorted(sample.classes) if per_class else [0]] == 0
        if (numbers := np.flatnonzero(lacking.any(axis=0) & ~categorical)).size:
            bins = bins.completed_by(
                self._lay_out(rows, Columns(numbers, per_class), settings["bins"])
            )
        histograms = Histograms(
            *count_rows(rows, with_categories(bins, categories)), bins, categories, per_class
        )
        return histograms if earlier is None else earlier.merge(histograms)

    def _lay_out(self, rows: Rows, columns: Columns, n_bins: Any) -> Bins:
        n_bins = None if n_bins == "auto" else n_bins
        require_memory_for_bins(rows.n_classes, rows.n_features, n_bins or 1)
        bins = lay_out(rows, columns, n_bins, self._checked_range(columns.numbers))
        return bins.map(lambda values: spread_out(values.T, columns.numbers, rows.n_features).T)

    def _checked_range(self, numbers: Array) -> Array | None:
        if self.bin_range is None:
            return None
        ranges, shape = floats("bin_range", self.bin_range), (self.n_features_in_, 2)
        if ranges.shape not in ((2,), shape):
            raise ValueError(
                f"bin_range must be (low, high) or of shape {shape}; got {ranges.shape}."
            )
        ranges = np.broadcast_to(ranges, shape)
        if (ranges[numbers, 0] >= ranges[numbers, 1]).any():
            raise ValueError("bin_range must have each low below its high.")
        return ranges

    def _build_model(self) -> BayesRule:
        histograms, priors = self._statistics, self.priors_
        present = classes_with_rows(self.classes_, histograms.weight, priors)
        densities = HistogramDensities(histograms.select(present), self._settings["alpha"])
        return BayesRule(densities, priors, present)

    def discriminant(self) -> Discriminant | None:
        rule = self._model
        return None if self._statistics.categorical.any() else rule

    def _read(self, X: Any) -> Array:
        return CategoryEncoder(self._statistics.categories)(checked_table(self, X, reset=False))

    @property
    def _bins(self) -> Bins:
        check_is_fitted(self)
        bins = with_categories(self._statistics.bins, self._statistics.categories)
        return bins.map(lambda values: np.broadcast_to(values, self._statistics.counts.shape[:2]))

    @property
    def histograms_(self) -> Array:
        """Weighted counts: shape (n_classes, n_features, max_bins)."""
        check_is_fitted(self)
        return self._statistics.counts.copy()

    @property
    def binning_(self) -> Array:
        """Lower edges and bin widths: shape (n_classes, n_features, 2)."""
        return np.stack([self._bins.lower, self._bins.width], axis=-1)

    @property
    def n_bins_(self) -> Array:
        """The number of bins in use: shape (n_classes, n_features)."""
        return self._bins.number.copy()

    @property
    def categories_(self) -> Categories:
        """Each feature's sorted categories, or None if it is numeric."""
        check_is_fitted(self)
        return list(self._statistics.categories)
