"""The path from statistics to predictions, written once for all classifiers."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator
from .._core.arrays import Array
from .._core.chunks import map_rows, serially
from .._core.posterior import best_class, decision_values, log_posterior, posterior
from .._input.parameters import class_priors
from .._input.tables import checked_table, is_dask, read_table


class ScoringClassifier(ClassifierMixin, Estimator, metaclass=ABCMeta):
    """A classifier whose model maps rows to scores (K, n) through ``_model.scores``."""

    classes_: Array
    n_features_in_: int
    _statistics: Any
    _settings: dict[str, Any]  # the parameters as they were at fit, checked

    @abstractmethod
    def _build_model(self) -> Any: ...

    @cached_property
    def _model(self) -> Any:
        if "_statistics" not in vars(self):
            check_is_fitted(self)
        return serially(self._build_model)

    def __sklearn_is_fitted__(self) -> bool:
        return "_statistics" in vars(self)

    def _store(self, classes: Array, statistics: Any, settings: dict[str, Any]) -> None:
        self.classes_, self._statistics, self._settings = classes, statistics, settings
        self.__dict__.pop("_model", None)

    def _read(self, X: Any) -> Array:
        return read_table(self, X, reset=False)

    def _map_rows(self, X: Any, compute: Callable[[Array], Array]) -> Array:
        """``compute`` on the rows of ``X``, chunk by chunk; lazily for Dask."""
        if type(X) is not np.ndarray and is_dask(X):
            from .._input.dask import map_lazily, schema

            checked_table(self, schema(X), reset=False)
            snapshot, example = copy(self), map_rows(compute, np.zeros((1, self.n_features_in_)), 1)
            return map_lazily(lambda rows: snapshot._map_rows(rows, compute), X, example[:0])
        return map_rows(compute, self._read(X), self._model.chunk_rows)

    def _map_scores(self, X: Any, decide: Callable[[Array], Array]) -> Array:
        scores = self._model.scores
        return self._map_rows(X, lambda rows: decide(scores(rows)))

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
        return self._map_scores(X, lambda scores: np.take(classes, best_class(scores)))


class ProbabilisticClassifier(ScoringClassifier):
    """A classifier whose model is a ``BayesRule``."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _class_weights(self) -> Array:
        return self._statistics.weight

    @property
    def priors_(self) -> Array:
        """The prior of each class: shape (n_classes,)."""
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
        """Compute the log posterior odds of ``classes_[1]``, or the log posteriors of more classes.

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
