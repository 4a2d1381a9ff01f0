"""Draw ROC curves."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._base import steps_of, through_front
from .._data.labels import class_index, read_weights
from .._data.tables import numpy_ready
from .._decision.scores import class_score
from .._roc.curve import ROCCurve, ROCPoint
from .._roc.sweep import roc_sweep
from .._runtime.arrays import Array
from .style import COLOURS, axes, legend

_DRAWN_STEPS = 4000


class ROCDisplay:
    """A ROC curve, with the Bayes rule's operating point as a red dot.

    Pass the same ``ax`` again to draw several curves together.

    Parameters
    ----------
    curve : ROCCurve
    name : str, optional
        The curve's name in the legend.
    operating_point : ROCPoint, optional

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    line_, point_, hull_ : matplotlib Line2D
        The last two are None if not drawn.

    See Also
    --------
    roc_sweep : The curve itself.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_bayesdecision import GaussianBayes, ROCDisplay
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = GaussianBayes().fit(X[::2], y[::2])
    >>> ROCDisplay.from_estimator(model, X[1::2], y[1::2], interval=True).ax_.get_xlabel()
    'False positive rate'
    """

    def __init__(
        self, curve: ROCCurve, *, name: str | None = None, operating_point: ROCPoint | None = None
    ) -> None:
        self.curve = curve
        self.name = name
        self.operating_point = operating_point

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        pos_label: Any = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        **plot_options: Any,
    ) -> Self:
        """Draw the curve of a classifier's log odds, with the dot where its ``predict`` operates.

        Parameters
        ----------
        estimator : fitted classifier or segmenter
        X : array-like of shape (n_samples, n_features), or images
        y : array-like of shape (n_samples,), or masks
            Pixels that are unlabelled or have no data are left out.
        pos_label : label, optional
            ``classes_[1]`` by default; required with more than two classes.
        sample_weight : array-like of shape (n_samples,), optional
        name : str, optional
        **plot_options
            Passed to :meth:`plot`.

        Returns
        -------
        ROCDisplay
        """
        check_is_fitted(estimator)
        classes = np.asarray(estimator.classes_)
        if pos_label is None and len(classes) > 2:
            raise ValueError(f"Say which of the classes {classes.tolist()} to draw with pos_label.")
        k = 1 if pos_label is None else class_index(pos_label, classes, "pos_label")
        labels, scores, decisions = _responses(estimator, X, y, classes, k)
        weights = read_weights(
            None if sample_weight is None else np.ravel(numpy_ready(sample_weight)), len(labels)
        )
        curve = roc_sweep(labels, scores, pos_label=classes[k], sample_weight=weights)
        truth, decided = labels == classes[k], decisions == classes[k]
        # With more than two classes that point need not lie on the curve.
        rates = [
            float(np.average(decided[own], weights=None if weights is None else weights[own]))
            for own in (~truth, truth)
        ]
        point = ROCPoint(float(scores.min(where=decided, initial=np.inf)), *rates)
        name = name or type(steps_of(estimator)[-1]).__name__
        return cls(curve, name=name, operating_point=point).plot(**plot_options)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_score: ArrayLike,
        *,
        pos_label: Any = None,
        sample_weight: ArrayLike | None = None,
        name: str | None = None,
        threshold: float | None = None,
        **plot_options: Any,
    ) -> Self:
        """Draw the curve of any scores.

        Parameters
        ----------
        y_true, y_score, pos_label, sample_weight
            As in :func:`roc_sweep`.
        name : str, optional
        threshold : float, optional
            Where to put the dot: the Bayes rule is at 0 for log odds, and at 0.5 for posteriors.
        **plot_options
            Passed to :meth:`plot`.

        Returns
        -------
        ROCDisplay
        """
        curve = roc_sweep(y_true, y_score, pos_label=pos_label, sample_weight=sample_weight)
        point = None if threshold is None else curve.at_threshold(threshold)
        return cls(curve, name=name, operating_point=point).plot(**plot_options)

    def plot(
        self,
        ax: Any = None,
        *,
        name: str | None = None,
        hull: bool = False,
        interval: bool = False,
        **line_options: Any,
    ) -> Self:
        """Draw the curve.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        name : str, optional
        hull : bool, default=False
            Whether to draw the convex hull too.
        interval : bool, default=False
            Whether the legend gives the AUC's 95% confidence interval.
        **line_options
            Passed to ``Axes.plot``.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes(ax)
        self.figure_, curve = ax.figure, self.curve
        label = f"AUC {curve.auc:.3f}" + (
            ", 95% CI {:.3f} to {:.3f}".format(*curve.auc_interval()) if interval else ""
        )
        name = name or self.name
        n_earlier = sum(line.get_gid() == "roc" for line in ax.lines)
        style = {"label": f"{name} ({label})" if name else label, "gid": "roc"}
        if "c" not in line_options:
            style["color"] = COLOURS[n_earlier % len(COLOURS)]
        drawn = _visible_points(curve)
        (self.line_,) = ax.plot(curve.fpr[drawn], curve.tpr[drawn], **style | line_options)
        self.hull_ = self.point_ = None
        if hull:
            corners = curve.convex_hull()
            (self.hull_,) = ax.plot(
                corners.fpr, corners.tpr, "--", color=self.line_.get_color(), linewidth=1
            )
        if (point := self.operating_point) is not None:
            is_new = "Bayes rule" not in [line.get_label() for line in ax.lines]
            (self.point_,) = ax.plot(
                point.fpr,
                point.tpr,
                "o",
                color="red",
                zorder=3,
                label="Bayes rule" if is_new else None,
            )
        if not n_earlier:
            ax.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
        ax.set(
            xlabel="False positive rate",
            ylabel="True positive rate",
            aspect="equal",
            xlim=(-0.02, 1.02),
            ylim=(-0.02, 1.02),
        )
        # matplotlib's own list leaves out a curve whose name starts with "_".
        handles = ax.get_legend_handles_labels()[0]
        handles += [line for line in ax.lines if line.get_gid() == "roc" and line not in handles]
        labels = [handle.get_label() for handle in handles]
        legend(ax, handles, labels, loc="lower right", fontsize="small")
        return self


def _responses(estimator: Any, X: Any, y: Any, classes: Array, k: int) -> tuple[Array, ...]:
    """The label, the score for class ``k`` and the decision of each row or pixel: each (n,)."""
    if not hasattr(steps_of(estimator)[-1], "labelled_pixels"):
        scores = class_score(estimator, X, classes[k])
        return np.ravel(numpy_ready(y)), scores, np.ravel(estimator.predict(X))
    segmenter, images = through_front(estimator, X)
    labels, margins = segmenter.labelled_pixels(images, y, "decision_function")
    scores = margins[:, k] if margins.ndim == 2 else margins if k else -margins
    return labels, scores, segmenter.labelled_pixels(images, y, "predict")[1]


def _visible_points(curve: ROCCurve) -> Array | slice:
    """Enough points to stay within 1 / _DRAWN_STEPS of the curve."""
    if len(curve.fpr) <= 4 * _DRAWN_STEPS:
        return slice(None)
    grid = np.linspace(0, 1, _DRAWN_STEPS + 1)
    past = np.concatenate([curve.fpr.searchsorted(grid), curve.tpr.searchsorted(grid)])
    return np.unique(np.r_[past, past - 1, len(curve.fpr) - 1].clip(0, len(curve.fpr) - 1))
