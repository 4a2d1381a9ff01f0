"""The ROC curve, its operating points and its area."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._data.parameters import checked_priors, class_priors, number, option
from .._decision.costs import Costs, cost_matrix
from .._persistence.saved_form import Picklable
from .._runtime.arrays import EPS, Array
from .._runtime.chunks import CHUNK_VALUES, map_chunks, row_slices
from .._runtime.lazy import lazy
from .variance import INTERVALS, delong_term, require_two_of_each


class ROCPoint(NamedTuple):
    """An operating point: call positive where ``score >= threshold``."""

    threshold: float
    fpr: float
    tpr: float


@dataclass(eq=False, repr=False)
class ROCCurve(Picklable):
    """A ROC curve, as :func:`roc_sweep` returns it.

    Attributes
    ----------
    thresholds : ndarray of shape (n_points,)
        Descending: ``inf``, which calls nothing positive, and then each distinct score.
    fpr : ndarray of shape (n_points,)
        The share of negatives with ``score >= threshold``.
    tpr : ndarray of shape (n_points,)
        The share of positives with ``score >= threshold``.
    sizes : (float, float)
        The numbers of negatives and of positives.
    classes : (label, label)
        The negative label, or None if there are several, and the positive one.
    prevalence : float
        The positives' share of the weight.
    interval_method : {"wilson", "delong"}
        What ``auc_interval`` uses by default.

    See Also
    --------
    roc_sweep : Makes the curve.
    ROCDisplay : Draws it.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, "Comparing the areas under two or more correlated receiver
    operating characteristic curves", Biometrics 44, 1988.

    Examples
    --------
    >>> from sklearn_bayesdecision import roc_sweep
    >>> curve = roc_sweep([0, 1, 0, 1, 0, 1], [1, 2, 3, 4, 5, 6])
    >>> round(curve.auc, 3), round(curve.auc_variance, 3)
    (0.667, 0.074)
    >>> curve.at_fpr(0.4).threshold
    4.0
    """

    thresholds: Array
    fpr: Array
    tpr: Array
    sizes: tuple[float, ...]
    classes: tuple[Any, Any]
    prevalence: float
    interval_method: str = "wilson"

    def __repr__(self) -> str:
        return f"ROCCurve(auc={self.auc:.4f}, n_points={len(self.fpr)})"

    def _sum_over_steps(self, term: Callable[[Array, Array], Any]) -> Any:
        """Add up ``term(fpr, tpr)`` over pieces of the curve that share their end points."""
        pieces = [slice(s.start, s.stop + 1) for s in row_slices(len(self.fpr) - 1, CHUNK_VALUES)]
        return sum(map_chunks(lambda piece: term(self.fpr[piece], self.tpr[piece]), pieces))

    @lazy
    def auc(self) -> float:
        """The area under the curve: the chance that a positive outscores a negative, ties half."""
        return min(float(self._sum_over_steps(_area)), 1.0)

    @lazy
    def auc_variance(self) -> float:
        """DeLong's estimate of the variance of ``auc``."""
        require_two_of_each(self.sizes)
        auc, (n_negative, n_positive) = self.auc, self.sizes

        def terms(fpr: Array, tpr: Array) -> float:
            # The rows of one step share their score, and so their placement.
            of_negatives, of_positives = (tpr[1:] + tpr[:-1]) / 2, 1 - (fpr[1:] + fpr[:-1]) / 2
            negatives = delong_term(of_negatives - auc, n_negative, np.diff(fpr))
            return negatives + delong_term(of_positives - auc, n_positive, np.diff(tpr))

        return self._sum_over_steps(terms)

    def auc_interval(
        self, confidence: float = 0.95, *, method: str | None = None
    ) -> tuple[float, float]:
        """Compute a confidence interval for the AUC.

        Parameters
        ----------
        confidence : float, default=0.95
        method : {"wilson", "delong"}, optional
            "wilson", the default, is a score interval on DeLong's variance, which keeps its level
            with few positives and near an AUC of 1. "delong" is the AUC plus or minus so many
            standard errors, cut to [0, 1], as in pROC.

        Returns
        -------
        low, high : float
        """
        method = option("method", self.interval_method if method is None else method, INTERVALS)
        if number("confidence", confidence, 0, 1) in (0, 1):
            raise ValueError(f"confidence must lie strictly between 0 and 1; got {confidence}.")
        low, high = INTERVALS[method](self.auc, self.auc_variance, min(self.sizes), confidence)
        return max(low, 0.0), min(high, 1.0)

    def partial_auc(self, max_fpr: float, *, standardized: bool = False) -> float:
        """Compute the area under the curve from a false positive rate of 0 to ``max_fpr``.

        Parameters
        ----------
        max_fpr : float in (0, 1]
        standardized : bool, default=False
            Whether to rescale so that chance is 0.5 and perfection 1, as ``roc_auc_score`` does.

        Returns
        -------
        float
        """
        if not number("max_fpr", max_fpr, 0, 1):
            raise ValueError("max_fpr must be above 0.")
        last = int(self.fpr.searchsorted(max_fpr))
        fpr, tpr = self.fpr[last - 1 : last + 1], self.tpr[last - 1 : last + 1]
        area = _area(self.fpr[:last], self.tpr[:last])
        area += float((max_fpr - fpr[0]) * (tpr[0] + np.interp(max_fpr, fpr, tpr)) / 2)
        chance = max_fpr**2 / 2
        return (1 + (area - chance) / (max_fpr - chance)) / 2 if standardized else area

    def convex_hull(self) -> "ROCCurve":
        """Keep the corners of the upper convex hull: the points that are best for some costs.

        Returns
        -------
        ROCCurve
        """
        corners = np.array([0, *_hull_corners(self.fpr, self.tpr)])
        return replace(
            self, thresholds=self.thresholds[corners], fpr=self.fpr[corners], tpr=self.tpr[corners]
        )

    def _point(self, index: Any) -> ROCPoint:
        return ROCPoint(*(float(values[index]) for values in (self.thresholds, self.fpr, self.tpr)))

    def index_at(self, thresholds: Any) -> Array:
        """Find the point that each threshold gives.

        Parameters
        ----------
        thresholds : float or ndarray

        Returns
        -------
        int or ndarray
            Indices into ``fpr`` and ``tpr``.
        """
        return len(self.thresholds) - 1 - self.thresholds[::-1].searchsorted(thresholds)

    def at_threshold(self, t: float) -> ROCPoint:
        """Find the rates of the rule ``score >= t``.

        Parameters
        ----------
        t : float

        Returns
        -------
        ROCPoint
        """
        if np.isnan(t):
            raise ValueError("The threshold must not be NaN.")
        return self._point(self.index_at(t))._replace(threshold=float(t))

    def at_fpr(self, limit: float) -> ROCPoint:
        """Find the Neyman-Pearson point: the highest true positive rate with ``fpr <= limit``.

        Parameters
        ----------
        limit : float in [0, 1]

        Returns
        -------
        ROCPoint
            Of those with that rate, the one with the fewest false positives.
        """
        last = self.fpr.searchsorted(number("limit", limit, 0, 1) * (1 + 4 * EPS), "right") - 1
        return self._point(self.tpr.searchsorted(self.tpr[last]))

    def at_equal_error(self) -> ROCPoint:
        """Find the point whose false positive and false negative rates are closest.

        Returns
        -------
        ROCPoint
        """
        return self._point(abs(self.fpr + self.tpr - 1).argmin())

    def at_min_risk(self, costs: Costs = None, priors: Any = None) -> ROCPoint:
        """Find the point of least expected cost.

        Parameters
        ----------
        costs : array-like of shape (2, 2), DataFrame or mapping, optional
            ``costs[true, decided]``, by label or else in the order (negative, positive). By default
            errors cost 1.
        priors : (float, float), Series, mapping or "uniform", optional
            By label, or else of (negative, positive). By default, their frequencies.

        Returns
        -------
        ROCPoint
        """
        classes = np.array(self.classes, dtype=object)
        matrix = cost_matrix(costs, classes)
        priors, (negative, positive) = checked_priors(priors), self.classes
        if negative is None and isinstance(priors, dict) and positive in priors:
            priors = {None: 1 - priors[positive], positive: priors[positive]}  # against the rest
        shares = class_priors(priors, classes, np.array([1 - self.prevalence, self.prevalence]))
        per_false, per_true = shares * (matrix[:, 1] - matrix[:, 0])
        return self._point((per_false * self.fpr + per_true * self.tpr).argmin())


def _area(fpr: Array, tpr: Array) -> float:
    return float(np.diff(fpr) @ (tpr[1:] + tpr[:-1])) / 2


def _hull_corners(x: Array, y: Array) -> Iterator[int]:
    """Quickhull: the corners after the first point, in order."""
    stack = [(0, len(x) - 1)]
    while stack:
        a, b = stack.pop()
        run, rise = x[b] - x[a], y[b] - y[a]
        heights = run * (y[a:b] - y[a]) - rise * (x[a:b] - x[a])
        rounding = 8 * EPS * (run + rise)
        if (top := heights.max()) > rounding:
            # Of points equally high, only the first and last are corners.
            middle = a + int((heights >= top - rounding).argmax())
            stack += [(middle, b), (a, middle)]
        else:
            yield b
