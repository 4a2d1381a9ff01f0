"""ROC analysis as a step of a pipeline."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import Estimator, atomic
from .._data.labels import Labels, class_index, read_labels, require_two_classes
from .._data.parameters import integer, option
from .._data.tables import (
    check_input_features,
    checked_table,
    read_finite_table,
    rows_of,
)
from .._decision.scores import class_scores
from .._runtime.arrays import Array
from .._runtime.chunks import map_chunks
from .._runtime.memory import require_memory
from .curve import ROCCurve
from .sweep import sweep

_DEFAULT_COUNT = 10
# A model's score for a row may round differently in another batch.
_SCORE_ROUNDING = {4: 1e-5, 8: 1e-10}  # by its size in bytes


class ROCTransformer(TransformerMixin, Estimator):
    """Learn ROC curves, and express each row's score as a place on them.

    Parameters
    ----------
    estimator : classifier, optional
        Scores the rows by each class's log posterior odds against the rest: one curve for two
        classes, and one for each of more. Without it, each column of ``X`` is a score.
    cv : int, splitter or None, default=5
        The curves come from out-of-fold scores, in fewer folds if a class is rare. With None or a
        ``FrozenEstimator``, ``X`` is scored as it is.
    pos_label : label, optional
        The positive class; by default the last of the sorted labels. With an estimator and more
        than two classes, it keeps that class's curve alone.
    output : {"rates", "decisions"}, default="rates"
        For each curve, the (fpr, tpr) that a threshold at the row's own score gives, or the 0/1
        decision at each of ``thresholds``.
    thresholds : array-like or int, optional
        The values, or a number of them at even quantiles of the scores. By default, 10.

    Attributes
    ----------
    curves_ : list of ROCCurve
    auc_ : ndarray of shape (n_curves,)
    thresholds_ : ndarray of shape (n_curves, n_thresholds)
    classes_ : ndarray of shape (n_classes,)
    estimator_ : classifier or None
        Fitted on all rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    roc_sweep : One curve, outside a pipeline.

    Examples
    --------
    >>> from sklearn_bayesdecision import ROCTransformer
    >>> roc = ROCTransformer().fit([[0.1], [0.35], [0.4], [0.8]], [0, 1, 0, 1])
    >>> roc.auc_, roc.transform([[0.3]])
    (array([0.75]), array([[0.5, 1. ]]))
    """

    _saved: ClassVar = {"output": "_output", "positives": "_positives"}

    def __init__(
        self,
        estimator: Any = None,
        *,
        cv: Any = 5,
        pos_label: Any = None,
        output: str = "rates",
        thresholds: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.pos_label = pos_label
        self.output = output
        self.thresholds = thresholds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        inner = None if self.estimator is None else get_tags(self.estimator).input_tags
        tags.input_tags.allow_nan = inner is not None and inner.allow_nan
        tags.input_tags.sparse = inner is None or inner.sparse
        return tags

    @atomic
    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Compute the curves.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Passed to the splitter.

        Returns
        -------
        self
        """
        self._output = option("output", self.output, ["rates", "decisions"])
        if isinstance(self.cv, str):
            raise ValueError(f"cv must be a number of folds, a splitter or None; got {self.cv!r}.")
        has_model = self.estimator is not None
        X = self._read(X, has_model, reset=True)
        labels = read_labels(y, None, X.shape[0])
        self.classes_, codes = labels.classes, labels.codes
        require_two_classes(self.classes_, type(self).__name__)
        n_classes = len(self.classes_)
        if self.pos_label is not None:
            self._positives = [class_index(self.pos_label, self.classes_, "pos_label")]
        else:
            self._positives = (
                list(range(n_classes)) if has_model and n_classes > 2 else [n_classes - 1]
            )

        self.estimator_ = clone(self.estimator).fit(X, self.classes_[codes]) if has_model else None
        if not has_model:
            scores, self._positives = X, self._positives * X.shape[1]
        elif self.cv is None or isinstance(self.estimator, FrozenEstimator):
            scores = self._scores(self.estimator_, X)
        else:
            scores, codes = self._out_of_fold(X, labels, groups)

        def curve(j: int) -> ROCCurve:
            k, names = self._positives[j], self.classes_.tolist()
            if (positive := codes == k).all() or not positive.any():
                raise ValueError(
                    f"The test folds have one class only, for the curve of {names[k]!r}."
                )
            return sweep(
                positive, scores[:, j], None, (names[1 - k] if n_classes == 2 else None, names[k])
            )

        self.curves_ = map_chunks(curve, range(scores.shape[1]))
        self.auc_ = np.array([curve.auc for curve in self.curves_])
        self.thresholds_ = self._chosen_thresholds()
        return self

    def _read(self, X: Any, for_model: bool, *, reset: bool) -> Any:
        if for_model and issparse(X):  # the model says whether it can take it
            return validate_data(self, X.tocsr(), reset=reset, skip_check_array=True)
        if for_model:
            return checked_table(self, X, reset=reset)
        if issparse(X):  # every entry is a score, and the result is dense anyway
            require_memory(8 * np.prod(X.shape), "The scores", "Pass fewer rows or columns.")
            X = X.toarray()
        return read_finite_table(self, X, reset=reset)

    def _scores(self, model: Any, X: Any) -> Array:
        return class_scores(model, X, self.classes_[self._positives])

    def _out_of_fold(self, X: Any, labels: Labels, groups: Any) -> tuple[Array, Array]:
        cv, codes, y = self.cv, labels.codes, labels.classes[labels.codes]
        counts = np.bincount(codes)
        # The only row of a class is scored like any other, but no fold can train without it.
        alone = np.flatnonzero(counts[codes] == 1) if isinstance(cv, Integral) else np.zeros(0, int)
        if isinstance(cv, Integral):
            cv = min(integer("cv", cv, 2), max(counts.min(), 2))
        every, scores, tested = np.arange(len(y)), [], []
        for train, test in check_cv(cv, codes, classifier=True).split(X, codes, groups):
            train = np.union1d(every[train], alone) if len(alone) else every[train]
            model = clone(self.estimator).fit(rows_of(X, train), y[train])
            scores.append(self._scores(model, rows_of(X, every[test])))
            tested.append(codes[test])
        return np.concatenate(scores), np.concatenate(tested)

    def _chosen_thresholds(self) -> Array:
        given = _DEFAULT_COUNT if self.thresholds is None else self.thresholds
        if not isinstance(given, Integral):
            values = np.array(given, ndmin=1)
            is_list = values.ndim == 1 and values.size and values.dtype.kind in "fiubO"
            if not is_list or np.isnan(values := values.astype(np.float64)).any():
                raise ValueError(f"thresholds must be a count or a list of numbers; got {given!r}.")
            return np.tile(values, (len(self.curves_), 1))
        shares = np.linspace(1, 0, integer("thresholds", given) + 2)[1:-1] - 1e-12
        passing = (c.fpr + c.prevalence * (c.tpr - c.fpr) for c in self.curves_)
        return np.array(
            [c.thresholds[own.searchsorted(shares)] for c, own in zip(self.curves_, passing)]
        )

    def transform(self, X: Any) -> Array:
        """Give each row its rates or its decisions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2 * n_curves) or (n_samples, n_curves * n_thresholds)
            Curve after curve.
        """
        check_is_fitted(self)
        scores = self._read(X, self.estimator_ is not None, reset=False)
        if self.estimator_ is not None:
            scores = self._scores(self.estimator_, scores)
            slack = _SCORE_ROUNDING[scores.itemsize] * np.maximum(abs(scores), 1)
            # Whichever way a score rounds, a row passes the threshold at its own score.
            scores = scores + slack if self._output == "decisions" else scores - slack
        if self._output == "decisions":
            require_memory(
                9 * len(scores) * self.thresholds_.size, "The decisions", "Use fewer thresholds."
            )
            return (
                (scores[:, :, None] >= self.thresholds_).reshape(len(scores), -1).astype(np.float64)
            )
        rates = np.empty((len(scores), 2 * len(self.curves_)), order="F")

        def look_up(j: int) -> None:
            curve, order = self.curves_[j], scores[:, j].argsort()  # sorted keys stay in the cache
            points = curve.index_at(scores[order, j])
            rates[order, 2 * j], rates[order, 2 * j + 1] = curve.fpr[points], curve.tpr[points]

        map_chunks(look_up, range(len(self.curves_)))
        return rates

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name each output column after its score and its rate or threshold.

        Parameters
        ----------
        input_features : array-like of str, optional

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        scores = check_input_features(self, input_features)
        if self.estimator_ is not None:
            scores = self.classes_[self._positives]
        decisions = [f"decision{i}" for i in range(self.thresholds_.shape[1])]
        suffixes = ["fpr", "tpr"] if self._output == "rates" else decisions
        return np.array(
            [f"{score}_{suffix}" for score in scores for suffix in suffixes], dtype=object
        )
