"""Costs, deployment priors and a reject option around any probabilistic classifier."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._base import Estimator, atomic, steps_of
from .._data.labels import read_labels, require_two_classes, with_extra_label
from .._data.parameters import checked_priors, class_priors, number
from .._data.tables import refuse_dask
from .._runtime.arrays import Array, log, ratio
from .._runtime.chunks import CHUNK_VALUES, map_rows
from .._runtime.lazy import forget, lazy
from .costs import Costs, cost_matrix, expected_costs, least_cost, map_with_costs
from .posterior import log_posterior
from .scores import log_posteriors
from .training_priors import training_priors


def _can_explain(model: "MinimumRiskClassifier") -> bool:
    """Behind a pipeline's other steps, the evidence would not be that of the columns of X."""
    steps = steps_of(getattr(model, "estimator_", model.estimator))
    return len(steps) == 1 and hasattr(steps[0], "explain")


class MinimumRiskClassifier(ClassifierMixin, MetaEstimatorMixin, Estimator):
    """Decide by least expected cost, from any classifier's posteriors.

    Changes to ``costs``, ``reject_cost`` and ``reject_label`` take effect with no refit.

    Parameters
    ----------
    estimator : classifier with ``predict_proba``
        Wrap one that is already fitted in ``FrozenEstimator``.
    costs : array-like of shape (n_classes, n_classes), DataFrame or mapping, optional
        ``costs[i, j]`` is the cost of deciding ``j`` when the truth is ``i``, in ``classes_``
        order, or by label in a DataFrame. In a ``{(true, decided): cost}`` mapping, pairs left out
        cost 0 when right and 1 when wrong. Costs for each row go to :meth:`predict`.
    priors : array-like of shape (n_classes,), mapping or "uniform", optional
        The priors at deployment. Posteriors are re-weighted to them from ``training_priors_``.
    reject_cost : float, optional
        The cost of making no decision.
    reject_label : label, optional
        What ``predict`` gives for a rejection. Required with ``reject_cost``.

    Attributes
    ----------
    estimator_ : classifier
    classes_ : ndarray of shape (n_classes,)
    costs_ : ndarray of shape (n_classes, n_classes)
    priors_ : ndarray of shape (n_classes,)
        The priors that the posteriors reflect.
    training_priors_ : ndarray of shape (n_classes,)
        Those that the estimator's own posteriors reflect. Unless it is a Bayes classifier that
        states them, they are measured on the rows given to ``fit``.

    See Also
    --------
    bayes_decision : The same decision from an array of posteriors.
    cost_scorer : Score by mean cost.

    References
    ----------
    Elkan, "The foundations of cost-sensitive learning", IJCAI 2001.

    Examples
    --------
    >>> from sklearn_bayesdecision import GaussianBayes, MinimumRiskClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["well"] * 3 + ["ill"] * 3
    >>> model = MinimumRiskClassifier(GaussianBayes(), costs={("ill", "well"): 20}).fit(X, y)
    >>> model.estimator_.predict([[2]]).tolist(), model.predict([[2]]).tolist()
    (['well'], ['ill'])
    """

    # Measuring the priors may need the weights, whether or not the estimator does.
    __metadata_request__fit: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimator: Any,
        *,
        costs: Costs = None,
        priors: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
    ) -> None:
        self.estimator = estimator
        self.costs = costs
        self.priors = priors
        self.reject_cost = reject_cost
        self.reject_label = reject_label

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self.estimator)
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(inner.input_tags)
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Route the metadata of ``fit`` to the estimator's ``fit``.

        Returns
        -------
        MetadataRouter
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    @atomic
    def fit(self, X: Any, y: ArrayLike, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a clone of the estimator.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
        **fit_params
            Passed to the estimator's ``fit`` with the weights: as it requests if metadata routing
            is on, and otherwise all of them.

        Returns
        -------
        self
        """
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"The estimator must have predict_proba; {type(self.estimator).__name__} has not. "
                "CalibratedClassifierCV can add it."
            )
        refuse_dask(X, type(self).__name__)
        priors = checked_priors(self.priors)
        read_labels(y, sample_weight)  # refuse bad labels before a long fit
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).estimator.fit
        self.estimator_ = clone(self.estimator).fit(X, y, **fit_params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        require_two_classes(self.classes_, type(self).__name__)
        cost_matrix(self.costs, self.classes_)
        self._rejection()

        # Weights that were routed elsewhere played no part in the estimator's fit.
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        weights = sample_weight if is_frozen or "sample_weight" in fit_params else None
        # More fits are worth their time only where the answer changes the posteriors.
        refit_params = None if is_frozen or priors is None else fit_params
        trained = training_priors(self.estimator_, X, y, weights, refit_params)
        self.training_priors_ = trained
        self.priors_ = class_priors(priors, self.classes_, trained)
        if (lost := (self.priors_ > 0) & (trained == 0)).any():
            raise ValueError(
                f"The classes {self.classes_[lost].tolist()} have a training prior of 0, which "
                "cannot be re-weighted. Give fit some rows of each class."
            )
        forget(self)
        _ = self._prior_ratios  # computed now, as predict must not change the estimator
        return self

    def _rejection(self) -> tuple[float | None, Array]:
        """The cost of a rejection, if one is allowed, and the label of each decision."""
        if self.reject_cost is None:
            return None, self.classes_
        if self.reject_label is None:
            raise ValueError("reject_cost needs a reject_label, for predict to return.")
        cost = number("reject_cost", self.reject_cost)
        return cost, with_extra_label(self.classes_, self.reject_label, "reject_label")

    @lazy
    def _prior_ratios(self) -> Array | None:
        is_same = np.allclose(self.priors_, self.training_priors_, rtol=1e-15, atol=0)
        return None if is_same else ratio(self.priors_, self.training_priors_)

    @property
    def costs_(self) -> Array:
        """The present ``costs``, as a matrix in ``classes_`` order."""
        return cost_matrix(self.costs, self.classes_)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator has seen."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        """Their names."""
        return self.estimator_.feature_names_in_

    def _inner_proba(self, X: Any) -> Array:
        if "estimator_" not in vars(self):  # the full check takes as long as one row's prediction
            check_is_fitted(self)
        refuse_dask(X, type(self).__name__)
        return np.asarray(self.estimator_.predict_proba(X))

    def _reweighted(self, inner: Array) -> Array:
        """From the estimator's posteriors (n, K) to those under ``priors_`` (K, n)."""
        proba = inner.T.astype(np.float64, order="C")
        if self._prior_ratios is not None:
            proba *= self._prior_ratios[:, None]
            # A row may be sure of a class whose prior is now 0.
            proba[:, ~proba.any(axis=0)] = self.priors_[:, None]
            proba /= proba.sum(axis=0)
        return proba

    def _with_costs(
        self, compute: Callable[[Array, Array], Array], inner: Array, costs: Costs
    ) -> Array:
        matrix = self.costs_ if costs is None else cost_matrix(costs, self.classes_, (len(inner),))
        return map_with_costs(lambda rows, own: compute(self._reweighted(rows), own), inner, matrix)

    def predict_proba(self, X: Any) -> Array:
        """Compute the posteriors under the deployment priors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        inner = self._inner_proba(X)
        return map_rows(self._reweighted, inner, CHUNK_VALUES // len(self.classes_) + 1)

    def predict_log_proba(self, X: Any) -> Array:
        """Compute the log posteriors, from the estimator's own logs where it has them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        refuse_dask(X, type(self).__name__)
        logs = log_posteriors(self.estimator_, X).astype(np.float64)
        if self._prior_ratios is not None:
            logs += log(self._prior_ratios)[:, None]
            logs[:, np.isneginf(logs).all(axis=0)] = log(self.priors_)[:, None]
            logs = log_posterior(logs)
        return logs.T

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """Compute the accuracy, with rejections counted as wrong. :func:`cost_scorer` prices them.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        decided = self.predict(X)
        classes, codes, weights = read_labels(y, sample_weight, len(decided))
        return float(np.average(decided == classes[codes], weights=weights))

    def expected_cost(self, X: Any, costs: Costs = None) -> Array:
        """Compute the expected cost of deciding each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        costs : array-like or mapping, optional
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return self._with_costs(expected_costs, self._inner_proba(X), costs)

    def predict(self, X: Any, costs: Costs = None) -> Array:
        """Give each row the class of least expected cost, or ``reject_label`` if that is cheaper.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        costs : array-like of shape (n_samples, n_classes, n_classes) or mapping, optional
            Costs for each row, in place of the model's own; one matrix will do too. The values of
            a ``{(true, decided): cost}`` mapping are numbers, or arrays of shape (n_samples,).

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        inner = self._inner_proba(X)
        reject_cost, labels = self._rejection()
        return self._with_costs(
            lambda proba, own: labels[least_cost(proba, own, reject_cost)], inner, costs
        )

    @available_if(_can_explain)
    def explain(self, X: Any) -> Array:
        """Split each class's score into what each column adds to it, as the estimator does.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes, n_features)
        """
        check_is_fitted(self)
        return steps_of(self.estimator_)[0].explain(X)

    @lazy
    def explain_baseline_(self) -> Array:
        """The scores of a row with no evidence, under ``priors_``: shape (n_classes,)."""
        if not _can_explain(self):
            raise AttributeError("The estimator has no explain_baseline_.")
        own = steps_of(self.estimator_)[0].explain_baseline_
        return own if self._prior_ratios is None else own + log(self._prior_ratios)
