"""Draw what each column of one row says for and against a class."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.parameters import integer
from .._decision.explanation import explain_row
from .style import COLOURS, legend, plain_text, pyplot

_FOR, _AGAINST, _BASELINE = COLOURS[0], COLOURS[5], "#999999"
_LONGEST_TEXT = 28


class EvidenceDisplay:
    """One row's evidence for a class and against it, column by column.

    The bars are in log odds. With the baseline, they add up to the log posterior odds of ``label``
    against ``versus``.

    Parameters
    ----------
    evidence : array-like of shape (n_features,)
    baseline : float
        The log odds of a row with no evidence, such as the prior odds.
    feature_names : sequence of length n_features
    values : sequence of length n_features
        The row.
    label, versus : label
        The two classes that are weighed.
    probabilities : (float, float), optional
        Their posteriors, for the title.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    bars_ : matplotlib BarContainer
        From the top: the weightiest columns, the sum of any others, and the baseline.

    See Also
    --------
    GaussianBayes.explain : The evidence of many rows for every class.

    References
    ----------
    Good, "Weight of evidence: a brief survey", Bayesian Statistics 2, 1985.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_bayesdecision import EvidenceDisplay, HistogramNaiveBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> display = EvidenceDisplay.from_estimator(HistogramNaiveBayes().fit(X, y), X, row=70)
    >>> sorted([display.label, display.versus]), display.evidence.shape
    ([1, 2], (4,))
    """

    def __init__(
        self,
        evidence: ArrayLike,
        *,
        baseline: float,
        feature_names: Sequence[Any],
        values: Sequence[Any],
        label: Any,
        versus: Any,
        probabilities: tuple[float, float] | None = None,
    ) -> None:
        self.evidence = np.asarray(evidence, dtype=np.float64)
        self.baseline = baseline
        self.feature_names = feature_names
        self.values = values
        self.label = label
        self.versus = versus
        self.probabilities = probabilities

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        *,
        row: int = 0,
        label: Any = None,
        versus: Any = None,
        ax: Any = None,
        max_features: int = 12,
    ) -> Self:
        """Draw the evidence behind a classifier's decision on one row.

        Parameters
        ----------
        estimator : fitted classifier with ``explain``
            It may be in a pipeline, a search or a :class:`MinimumRiskClassifier`. The evidence of
            scaled or one-hot columns goes to the column of ``X`` that they came from.
        X : array-like of shape (n_samples, n_features) or (n_features,)
        row : int, default=0
            The position of the row in ``X``.
        label : label, optional
            By default, the class that is decided.
        versus : label, optional
            By default, the most probable other class.
        ax, max_features
            As in :meth:`plot`.

        Returns
        -------
        EvidenceDisplay
        """
        found = explain_row(estimator, X, row)
        k, other = found.rivals(label, versus)
        labels = found.classes.tolist()
        display = cls(
            found.evidence[k] - found.evidence[other],
            baseline=float(found.baseline[k] - found.baseline[other]),
            feature_names=found.names,
            values=found.values,
            label=labels[k],
            versus=labels[other],
            probabilities=(float(found.proba[k]), float(found.proba[other])),
        )
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 12) -> Self:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        max_features : int, default=12
            How many columns get a bar of their own. The others share one.

        Returns
        -------
        self
        """
        order = np.argsort(-abs(self.evidence), kind="stable")
        n_shown = integer("max_features", max_features)
        n_shown += len(order) == n_shown + 1  # a bar for one other column may as well name it
        shown, others = order[:n_shown], order[n_shown:]
        names = [f"{_brief(self.feature_names[j])} = {_brief(self.values[j])}" for j in shown]
        weights = self.evidence[shown].tolist()
        if len(others):
            names.append(f"{len(others):,} other columns")
            weights.append(self.evidence[others].sum())
        colours = [_FOR if weight > 0 else _AGAINST for weight in weights] + [_BASELINE]
        names, weights = [*names, "baseline"], [*weights, self.baseline]

        plt = pyplot()
        if ax is None:
            ax = plt.subplots(figsize=(8, 1.8 + 0.3 * len(names)), layout="constrained")[1]
        self.ax_, self.figure_ = ax, ax.figure
        self.bars_ = ax.barh(range(len(names)), weights, color=colours)
        ax.bar_label(self.bars_, list(map(_signed, weights)), padding=3, size="small")
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_yticks(range(len(names)), list(map(plain_text, names)))
        low, high = min(*weights, 0), max(*weights, 0)
        margin = 0.14 * (high - low) or 1  # room for the numbers beside the bars
        ax.set(xlim=(low - margin, high + margin), ylim=(len(names) - 0.4, -0.6))
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_xlabel(f"Evidence in log odds (total {_signed(sum(weights))})")

        sides = [_brief(self.label), _brief(self.versus)]
        keys = [plt.Rectangle((0, 0), 0, 0, color=colour) for colour in (_FOR, _AGAINST)]
        legend(ax, keys, [f"for {side}" for side in sides], fontsize="small", loc="best")
        if self.probabilities is not None:
            sides = [f"{side} ({_percent(p)})" for side, p in zip(sides, self.probabilities)]
        ax.set_title(plain_text(" against ".join(sides)))
        return self


def _signed(weight: float) -> str:
    return "0" if not weight else f"{weight:+.2f}" if abs(weight) < 100 else f"{weight:+.3g}"


def _percent(p: float) -> str:
    """Never 0% or 100%, which would claim a certainty."""
    return "under 0.1%" if p < 0.001 else "over 99.9%" if p > 0.999 else f"{p:.1%}"


def _brief(value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.4g}"
    text = " ".join(str(value).split()).removesuffix(" 00:00:00")
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
