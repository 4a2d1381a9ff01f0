"""Draw what a classifier has learnt of each class."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._gaussian.base import GaussianClassifier
from .._histogram.classifier import HistogramNaiveBayes
from .._mixture.classifier import GaussianMixtureBayes
from .._runtime.arrays import Array, ratio
from .style import axes, class_colours

_MOST_DOTS = 2000


class ClassDensityDisplay:
    """Each class's histogram or density of one feature, or its Gaussian ellipses in two.

    Parameters
    ----------
    estimator : fitted HistogramNaiveBayes, GaussianBayes, GaussianBayesCV or GaussianMixtureBayes
    features : int, str or a pair of them, optional
        By default the first for histograms, and the first two for Gaussians.
    X : array-like of shape (n_samples, n_features), optional
    y : array-like of shape (n_samples,), optional
        With both, the rows are drawn under the ellipses.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_bayesdecision import ClassDensityDisplay, GaussianBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> model = GaussianBayes().fit(X, y)
    >>> ClassDensityDisplay.from_estimator(model, X, y, features=(2, 3)).ax_.get_xlabel()
    'Feature 2'
    """

    def __init__(
        self, estimator: Any, *, features: Any = None, X: Any = None, y: ArrayLike | None = None
    ) -> None:
        self.estimator = estimator
        self.features = features
        self.X = X
        self.y = y

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: ArrayLike | None = None,
        *,
        features: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a fitted model's densities. Ellipses lie at one and two standard deviations.

        Parameters
        ----------
        estimator, X, y, features
            As for the class.
        ax : matplotlib Axes, optional

        Returns
        -------
        ClassDensityDisplay
        """
        return cls(estimator, features=features, X=X, y=y).plot(ax)

    @classmethod
    def from_predictions(
        cls, y_true: ArrayLike, y_score: ArrayLike, *, bins: int | str = "auto", ax: Any = None
    ) -> Self:
        """Draw each class's histogram of a score.

        Parameters
        ----------
        y_true : array-like of shape (n_samples,)
        y_score : array-like of shape (n_samples,)
        bins : int or "auto", default="auto"
        ax : matplotlib Axes, optional

        Returns
        -------
        ClassDensityDisplay
        """
        display = cls(
            HistogramNaiveBayes(bins).fit(np.reshape(y_score, (-1, 1)), np.ravel(y_true))
        ).plot(ax)
        display.ax_.set_xlabel("Score")
        return display

    def plot(self, ax: Any = None) -> Self:
        """Draw the densities.

        Parameters
        ----------
        ax : matplotlib Axes, optional

        Returns
        -------
        self
        """
        model = self.estimator
        if not isinstance(model, HistogramNaiveBayes | GaussianClassifier | GaussianMixtureBayes):
            raise ValueError(f"A {type(model).__name__} has no histograms or Gaussians to draw.")
        check_is_fitted(model)
        names = list(
            getattr(
                model, "feature_names_in_", [f"Feature {j}" for j in range(model.n_features_in_)]
            )
        )
        is_histogram = isinstance(model, HistogramNaiveBayes)
        chosen = self._chosen(names, 1 if is_histogram else 2)
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        ax.set(xlabel=names[chosen[0]], ylabel=names[chosen[1]] if len(chosen) == 2 else "Density")
        for k, colour in enumerate(class_colours(len(model.classes_))):
            style = {"color": colour, "label": str(model.classes_[k])}
            if is_histogram:
                self._histogram(k, chosen[0], style)
            elif len(chosen) == 1:
                self._bell(*_gaussians(model, k, chosen), style)
            else:
                self._dots(model.classes_[k], chosen, colour)
                self._ellipses(*_gaussians(model, k, chosen), style)
        ax.legend(title="Class", fontsize="small")
        return self

    def _chosen(self, names: list[str], most: int) -> list[int]:
        features = range(min(most, len(names))) if self.features is None else self.features
        given: list[Any] = [features] if np.isscalar(features) else list(features)
        chosen = [names.index(f) if f in names else f for f in given]
        if not 1 <= len(chosen) <= most or any(j not in range(len(names)) for j in chosen):
            raise ValueError(
                f"features must name at most {most} of the {len(names)} features; got {features!r}."
            )
        return chosen

    def _histogram(self, k: int, j: int, style: dict[str, Any]) -> None:
        model = self.estimator
        n_bins = model.n_bins_[k, j]
        counts = model.histograms_[k, j, :n_bins]
        edges = model.bin_edges_[k, j, : n_bins + 1]
        width = np.diff(edges)
        self.ax_.stairs(ratio(counts, counts.sum() * width), edges, fill=True, alpha=0.55, **style)
        if (categories := model.categories_[j]) is not None:
            ticks = np.arange(n_bins)[:: n_bins // 16 + 1]
            self.ax_.set_xticks(ticks, [str(category) for category in categories[ticks]])

    def _bell(self, shares: Array, means: Array, covariances: Array, style: dict[str, Any]) -> None:
        spreads = np.sqrt(covariances[:, 0])
        x = np.linspace((means - 4 * spreads).min(), (means + 4 * spreads).max(), 400)
        bells = np.exp(-0.5 * ratio(x - means, spreads) ** 2) * ratio(np.sign(spreads), spreads)
        self.ax_.plot(x, shares @ bells / np.sqrt(2 * np.pi), **style)

    def _ellipses(
        self, shares: Array, means: Array, covariances: Array, style: dict[str, Any]
    ) -> None:
        from matplotlib.patches import Ellipse

        self.ax_.plot(*means[shares > 0].T, "+", markersize=9, **style)
        for mean, covariance in zip(means[shares > 0], covariances[shares > 0]):
            variances, directions = np.linalg.eigh(covariance)
            angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
            for radius, dashes in ((1, "-"), (2, "--")):
                sides = 2 * radius * np.sqrt(variances.clip(0))
                self.ax_.add_patch(
                    Ellipse(
                        mean,
                        *sides,
                        angle=angle,
                        fill=False,
                        color=style["color"],
                        linestyle=dashes,
                    )
                )
        self.ax_.autoscale_view()

    def _dots(self, label: Any, chosen: list[int], colour: Any) -> None:
        if self.X is not None and self.y is not None:
            rows = np.flatnonzero(np.asarray(self.y) == label)
            points = self.estimator._read(self.X)[
                rows[:: len(rows) // _MOST_DOTS + 1, None], chosen
            ]
            self.ax_.scatter(*points.T, s=8, color=colour, alpha=0.4, linewidths=0)


def _gaussians(model: Any, k: int, chosen: Sequence[int]) -> tuple[Array, Array, Array]:
    """Class k's shares (C,), means (C, m) and covariances (C, m, m) in the chosen features."""
    kind, is_mixture = model._settings["kind"], isinstance(model, GaussianMixtureBayes)
    means = np.atleast_2d(model.means_[k])[:, chosen]
    own = model.covariances_ if kind == "tied" and not is_mixture else model.covariances_[k]
    if kind == "diag":
        covariances = own[..., chosen, None] * np.eye(len(chosen))
    else:
        covariances = own[..., chosen, :][..., chosen]
    shares = model.weights_[k] if is_mixture else np.ones(1)
    return shares, means, np.broadcast_to(covariances, (len(means), len(chosen), len(chosen)))
