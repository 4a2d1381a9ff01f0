"""``fit``, ``partial_fit`` and ``merge``: all are "summarise, then merge"."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._base import atomic
from .._data.labels import class_union, read_labels, require_two_classes
from .._data.parameters import class_priors
from .._data.rows import Table
from .._data.sample import MemorySample, Sample, read_sample
from .._data.sparse import SparseRows
from .._data.tables import as_numbers, is_dask
from .._runtime.arrays import Array
from .._runtime.chunks import with_blas_limit
from .classifier import ScoringClassifier
from .held_rows import LARGEST_BATCH, HeldRows

R = TypeVar("R")


class StreamingClassifier(ScoringClassifier):
    """A classifier with mergeable statistics."""

    _saved: ClassVar = {"classes_are_declared": "_classes_are_declared"}

    _classes_are_declared = False

    @abstractmethod
    def _checked_settings(self) -> dict[str, Any]:
        """The parameters, checked. Under "kind" is the kind of statistics that they need."""

    @abstractmethod
    def _summarise(
        self, sample: Sample, classes: Array, settings: dict[str, Any], earlier: Any
    ) -> Any:
        """The statistics of the sample over ``classes``, merged with ``earlier`` ones if any."""

    def _later_summariser(
        self, settings: dict[str, Any], earlier: Any
    ) -> Callable[[Table, Any], Any] | None:
        """A function that merges rows with statistics, if complete and moderate rows can wait for
        it: it must not fail on them, and must give the same however they are batched."""
        return None

    @property
    def _statistics(self) -> Any:
        if (stored := vars(self).get("_statistics")) is None:
            raise AttributeError("_statistics")
        return stored.statistics if isinstance(stored, HeldRows) else stored

    @_statistics.setter
    def _statistics(self, statistics: Any) -> None:
        self.__dict__.update(_statistics=statistics)

    @atomic
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, a list, a pandas or polars DataFrame, or a Dask array or DataFrame.
        y : array-like of shape (n_samples,)
            Class labels of any type.
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: 2 is the row twice, and 0 is no row.

        Returns
        -------
        self
        """
        settings = self._checked_settings()
        sample = read_sample(self, X, y, sample_weight, reset=True)
        require_two_classes(sample.classes, type(self).__name__)

        def estimate() -> None:
            statistics = self._summarise(sample, sample.classes, settings, None)
            self._store(sample.classes, statistics, settings)
            self._classes_are_declared = False
            _ = self._model  # so that a model that cannot be built fails now

        _under_one_limit(sample, estimate)
        return self

    @atomic
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The model is estimated at its next use, not for each batch.

        A batch with no rows, or with no weight, changes nothing.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), optional
            All the classes; any other label is then an error. Without it, classes are added as
            they appear.
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        settings, fitted = self._checked_settings(), self.__sklearn_is_fitted__()
        declared = self.classes_ if self._classes_are_declared else None
        if classes is not None and (
            declared is None or np.asarray(classes).tolist() != declared.tolist()
        ):
            declared = read_labels(classes).classes
            class_priors(settings.get("priors"), declared, np.ones(len(declared)))
        sample = None
        if not (_has_no_rows(X) and _has_no_rows(y)):
            sample = read_sample(self, X, y, sample_weight, reset=not fitted)
        if sample is None or not len(sample.classes):
            if not fitted:
                self._await_rows(declared)
            return self
        seen = class_union(self.classes_, sample.classes) if fitted else sample.classes
        if declared is not None:
            seen, self._classes_are_declared = _declared(declared, seen), True
        statistics = self._held_with(sample, seen, settings) if fitted else None
        if statistics is None:
            earlier = self._statistics_over(seen, settings) if fitted else None
            statistics = _under_one_limit(
                sample, lambda: self._summarise(sample, seen, settings, earlier)
            )
        self._store(seen, statistics, settings)
        return self

    def _held_with(
        self, sample: Sample, classes: Array, settings: dict[str, Any]
    ) -> HeldRows | None:
        """The statistics with this batch held for later, if it can be."""
        has_new_class = len(classes) != len(self.classes_)
        if has_new_class or not isinstance(sample, MemorySample) or not _can_wait(sample):
            return None
        held = vars(self)["_statistics"]
        has_room = isinstance(held, HeldRows) and held.has_room_for(len(sample.schema))
        if has_room and _same(settings, self._settings):
            return held.with_batch(sample.rows(classes, as_numbers))
        earlier = self._statistics_over(classes, settings)
        if (summarise := self._later_summariser(settings, earlier)) is None:
            return None
        batch = sample.rows(classes, as_numbers)
        return HeldRows.for_batches_like(batch, earlier, summarise).with_batch(batch)

    def _await_rows(self, declared: Array | None) -> None:
        """Stay unfitted after an empty first batch, but keep the classes that came with it."""
        for name in seen_features(self):
            delattr(self, name)
        if declared is not None:
            self.classes_, self._classes_are_declared = declared, True

    def merge(self, other: Self) -> Self:
        """Combine two fitted models into the one that all their rows would have given.

        Parameters
        ----------
        other : estimator of the same class
            Fitted on the same features. Its classes may differ.

        Returns
        -------
        estimator
            A new model with this one's parameters, over the union of the classes.
        """
        if type(other) is not type(self):
            raise ValueError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        check_is_fitted(self)
        check_is_fitted(other)
        mine, theirs = seen_features(self), seen_features(other)
        if any(not np.array_equal(mine[name], theirs[name]) for name in mine.keys() & theirs):
            raise ValueError(f"Models with different features cannot merge: {mine} and {theirs}.")
        settings, classes = self._checked_settings(), class_union(self.classes_, other.classes_)
        statistics = [model._statistics_over(classes, settings) for model in (self, other)]
        merged = clone(self)
        vars(merged).update(theirs | mine)
        merged._store(classes, statistics[0].merge(statistics[1]), settings)
        return merged

    def _statistics_over(self, classes: Array, settings: dict[str, Any]) -> Any:
        statistics = self._statistics
        if statistics.kind != settings["kind"]:
            raise ValueError(
                f"Statistics gathered as {statistics.kind!r} cannot be combined with "
                f"{settings['kind']!r} ones: covariance_type, binning and the use of class_weight "
                "must be the same throughout."
            )
        if statistics.weight.any() and not statistics.count.any():
            raise ValueError("A model made by from_parameters has no rows to combine with others.")
        if len(classes) == len(self.classes_):
            return statistics
        return statistics.regroup(classes.searchsorted(self.classes_), len(classes))


def _under_one_limit(sample: Sample, work: Callable[[], R]) -> R:
    """Each step would otherwise lower and restore BLAS's limit. Dask's tasks see to their own."""
    return with_blas_limit(work) if isinstance(sample, MemorySample) else work()


def _same(settings: dict[str, Any], others: dict[str, Any]) -> bool:
    """Priors are left out: they may be arrays, and have no bearing on the statistics."""
    return settings | {"priors": None} == others | {"priors": None}


def _can_wait(sample: MemorySample) -> bool:
    X = sample.schema
    is_plain = sample.labels.weights is None and not isinstance(X, SparseRows)
    return is_plain and X.shape[0] * X.shape[1] <= LARGEST_BATCH


def _has_no_rows(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not data
    return not is_dask(data) and getattr(data, "shape", ())[:1] == (0,)


def _declared(classes: Array, seen: Array) -> Array:
    if seen is not classes and len(class_union(classes, seen)) > len(classes):
        unknown = np.setdiff1d(seen, classes).tolist()
        raise ValueError(f"The labels {unknown} are not in classes={classes.tolist()}.")
    return classes


def seen_features(model: Any) -> dict[str, Any]:
    return {k: v for k, v in vars(model).items() if k in ("n_features_in_", "feature_names_in_")}


def classes_with_rows(classes: Array, weights: Array, priors: Array | None = None) -> Array:
    """Which classes have rows, provided that there are enough to decide between."""
    present = weights > 0
    if present.sum() < 2 or (priors is not None and not priors[present].any()):
        raise NotFittedError(
            f"Too little data so far: only the classes {classes[present].tolist()} have rows. "
            "Prediction needs rows of two classes, and one of them must have a prior above 0."
        )
    return present
