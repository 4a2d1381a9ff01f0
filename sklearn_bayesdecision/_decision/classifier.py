"""The path from statistics to predictions, written once for all classifiers."""

from abc import ABCMeta
from collections.abc import Callable
from copy import copy
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._data.labels import labels_at
from .._data.parameters import class_priors
from .._data.sparse import SparseChunks
from .._data.tables import checked_table, is_dask, read_table
from .._runtime.arrays import Array
from .._runtime.chunks import CHUNK_VALUES, map_rows, stretched, with_blas_limit
from .._runtime.lazy import forget, lazy
from .discriminant import Discriminant
from .posterior import as_scores, best_class, decision_values, log_posterior, posterior
from .shortcuts import Shortcut

_MOST_CHUNK_VALUES = 32 * CHUNK_VALUES
_WORTH_A_THREAD = 2e7  # multiplications, which take about a millisecond
_FEWEST_ROWS_TO_SHARE = 16  # with fewer, each thread would spend its time reading the model


class ScoringClassifier(ClassifierMixin, Estimator, metaclass=ABCMeta):
    """A classifier whose model maps rows to scores (K, n) through ``_model.scores``."""

    _saved: ClassVar = {"statistics": "_statistics", "settings": "_settings", "model": "_model"}

    _takes_sparse = True  # as the tags say, which are slow to build

    classes_: Array
    n_features_in_: int
    _statistics: Any
    _settings: dict[str, Any]  # the parameters as they were at fit, checked

    def _build_model(self) -> Any:
        """Estimate the model from ``_statistics``, unless ``fit`` stores one itself."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    @lazy
    def _model(self) -> Any:
        if "_statistics" not in vars(self):
            check_is_fitted(self)
        return with_blas_limit(self._build_model)

    def __sklearn_is_fitted__(self) -> bool:
        return "_statistics" in vars(self)

    def _store(self, classes: Array, statistics: Any, settings: dict[str, Any]) -> None:
        self.classes_, self._statistics, self._settings = classes, statistics, settings
        forget(self)

    def discriminant(self) -> Discriminant | None:
        """Give the fitted model itself, for callers that score many small arrays.

        Returns
        -------
        object or None
            Its ``scores`` takes an array of numbers of shape (n_samples, n_features), unchecked,
            to scores of shape (n_classes, n_samples). None if columns need encoding first.
        """
        return self._model

    def _read(self, X: Any) -> Array:
        return read_table(self, X, reset=False)

    def _map_rows(
        self,
        X: Any,
        compute: Callable[[Array], Array],
        chunk_rows: int = 0,
        shortcut: Shortcut | None = None,
    ) -> Array:
        """``compute`` on the rows of ``X``, chunk by chunk; lazily for Dask.

        ``shortcut`` is the one with which it finds winners, if it does.
        """
        if type(X) is not np.ndarray and is_dask(X):
            from .._data.dask import map_lazily, schema

            checked_table(self, schema(X), reset=False)
            snapshot, example = copy(self), map_rows(compute, np.zeros((1, self.n_features_in_)), 1)
            return map_lazily(
                lambda rows: snapshot._map_rows(rows, compute, chunk_rows, shortcut), X, example[:0]
            )
        rows = self._read(X)
        return map_rows(compute, rows, chunk_rows or self._chunk_length(rows, shortcut))

    @property
    def _products_per_row(self) -> float:
        """About how many multiplications a row's scores take, or as many as take as long."""
        return self.n_features_in_ * len(self.classes_)

    def _chunk_length(self, rows: Array, shortcut: Shortcut | None) -> int:
        """A model's own chunks may be large already, to reuse its coefficients."""
        own, n_classes = self._model.chunk_rows, len(self.classes_)
        n_rows, n_features = rows.shape
        if n_rows < _FEWEST_ROWS_TO_SHARE:
            return own
        # In multiplications: reading a value takes 10, an exponential 160, and a comparison 25.
        per_product, per_class = (0.6, 25) if shortcut else (1.0, 160)
        row_work = 10 * n_features + per_product * self._products_per_row + per_class * n_classes
        is_worth_sharing = n_rows * row_work > _WORTH_A_THREAD
        if shortcut and not is_worth_sharing:
            return max(n_rows, own)
        length = stretched(own, n_rows, shortcut.most_stretch if shortcut else 3)
        length = min(length, max(own, _MOST_CHUNK_VALUES // (n_features + 4 * n_classes)))
        return min(length, -(-n_rows // 2)) if is_worth_sharing else length

    def _map_scores(
        self, X: Any, decide: Callable[[Array], Array], needs_winner_only: bool = False
    ) -> Array:
        """``decide`` on the rows' scores (K, n); with ``needs_winner_only``, on their winners."""
        model = self._model
        exact = model.scores
        shortcut = getattr(model, "shortcut", None) if needs_winner_only or issparse(X) else None
        finish = (lambda scores: decide(best_class(scores))) if needs_winner_only else decide
        if shortcut is None:
            return self._map_rows(X, lambda rows: finish(exact(rows)))

        def of_dense(rows: Array) -> Array:
            return decide(shortcut.winners(rows, exact) if needs_winner_only else exact(rows))

        for_winners = shortcut if needs_winner_only else None
        if not issparse(X):
            return self._map_rows(X, of_dense, shortcut=for_winners)
        rows: Any = self._read(X)
        if (of_sparse := shortcut.of_sparse(rows.matrix)) is None:
            return map_rows(of_dense, rows, self._chunk_length(rows, for_winners))
        chunk_rows = CHUNK_VALUES // (len(self.classes_) + rows.matrix.nnz // len(rows)) + 1
        return map_rows(
            lambda chunk: finish(as_scores(of_sparse(chunk))),
            cast(Array, SparseChunks(rows.matrix)),
            stretched(chunk_rows, len(rows)),
        )

    def predict(self, X: ArrayLike) -> Array:
        """Give each row its best class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        classes: Any = vars(self).get("classes_")
        return self._map_scores(X, lambda best: labels_at(classes, best), needs_winner_only=True)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        if any(map(is_dask, (X, y, sample_weight))):
            from .._data.dask import lazy_accuracy

            return lazy_accuracy(self.predict, X, y, sample_weight)
        labels = self.predict(X)
        # On whole numbers, scikit-learn's checks find nothing, and take longer than predicting.
        is_plain = type(y) is np.ndarray and y.shape == labels.shape and sample_weight is None
        if is_plain and {np.asarray(y).dtype.kind, labels.dtype.kind} <= set("iub"):
            return int(np.count_nonzero(labels == y)) / len(labels)
        return accuracy_score(y, labels, sample_weight=sample_weight)


class ProbabilisticClassifier(ScoringClassifier):
    """A classifier whose model is a ``BayesRule``."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _class_weights(self) -> Array:
        return self._statistics.weight

    @lazy
    def priors_(self) -> Array:
        """The prior of each class: shape (n_classes,)."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return class_priors(self._settings["priors"], self.classes_, self._class_weights)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the posterior of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            NaN marks a value that was not observed; its feature is integrated out.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_scores(X, posterior)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Compute the log posteriors, which stay exact where the posteriors round to 0 or 1.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_scores(X, log_posterior)

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the log odds of ``classes_[1]`` or, with more classes, of each against the rest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) for two classes, else (n_samples, n_classes)
        """
        return self._map_scores(X, decision_values)

    def class_log_likelihood(self, X: ArrayLike) -> Array:
        """Compute log p(x | class).

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_rows(X, self._model.log_likelihood)

    def predict_joint_log_proba(self, X: ArrayLike) -> Array:
        """Compute log p(x | class) + log p(class).

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._map_rows(X, self._model.log_joint)

    def explain(self, X: ArrayLike) -> Array:
        """Split each class's score into what each column adds to it.

        The sum over the columns, plus ``explain_baseline_``, gives ``predict_proba`` through a
        softmax. So only differences between classes have a meaning. A missing value adds 0.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes, n_features)
        """
        rule = self._model
        row_size = len(self.classes_) * self.n_features_in_
        return self._map_rows(X, rule.evidence, CHUNK_VALUES // row_size + 1)

    @lazy
    def explain_baseline_(self) -> Array:
        """The scores of a row with no evidence, which are the log priors: shape (n_classes,)."""
        rule = self._model
        return np.where(rule.present, rule.log_priors[:, 0], -np.inf)
