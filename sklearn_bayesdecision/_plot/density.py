"""Draw what a classifier has learnt of each class."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._base import steps_of, through_front
from .._gaussian.base import GaussianClassifier
from .._histogram.classifier import HistogramNaiveBayes
from .._image.block_segmenter import BlockSegmenter
from .._image.levels import divisor
from .._mixture.classifier import GaussianMixtureBayes
from .._runtime.arrays import Array, ratio
from .style import axes, class_colours, legend, plain_text

_MOST_DOTS = 2000


class ClassDensityDisplay:
    """Each class's histogram or density of one feature, or its Gaussian ellipses in two.

    Parameters
    ----------
    estimator : fitted HistogramNaiveBayes, GaussianBayes, GaussianBayesCV or GaussianMixtureBayes
        Or a BlockSegmenter with one of them, whose features are then a block's pixels, drawn in
        the image's own units.
    features : int, str or a pair of them, optional
        By default the first for histograms, and the first two for Gaussians.
    X : array-like of shape (n_samples, n_features), optional
    y : array-like of shape (n_samples,), optional
        With both, the rows are drawn under the ellipses. A segmenter takes images and masks.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    See Also
    --------
    EvidenceDisplay : What each feature adds to one row's scores.
    ROCDisplay : How well a score tells two classes apart.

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
        model, rows, labels, self._unit = self._contents()
        self._model = model
        default_names = [f"Feature {j}" for j in range(model.n_features_in_)]
        names = list(getattr(model, "feature_names_in_", default_names))
        is_histogram = isinstance(model, HistogramNaiveBayes)
        chosen = self._chosen(names, 1 if is_histogram else 2)
        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        ax.set_xlabel(plain_text(names[chosen[0]]))
        ax.set_ylabel(plain_text(names[chosen[1]]) if len(chosen) == 2 else "Density")
        handles = []
        for k, colour in enumerate(class_colours(len(model.classes_))):
            style = {"color": colour, "label": str(model.classes_[k])}
            if is_histogram:
                handles.append(self._histogram(k, chosen[0], style))
            elif len(chosen) == 1:
                handles.append(self._bell(k, chosen[0], style))
            else:
                if rows is not None:
                    own = np.flatnonzero(labels == model.classes_[k])
                    dots = rows[own[:: len(own) // _MOST_DOTS + 1]][:, chosen] * self._unit
                    ax.scatter(*dots.T, s=8, color=colour, alpha=0.4, linewidths=0)
                handles.append(self._ellipses(*_gaussians(model, k, chosen), style))
        legend(ax, handles, model.classes_.tolist(), "Class", fontsize="small")
        return self

    def _contents(self) -> tuple[Any, Any, Any, float]:
        """The model, the rows in its units and their labels, and what its unit is in the user's."""
        model, X, y, unit = self.estimator, self.X, self.y, 1.0
        has_rows = X is not None and y is not None
        if isinstance(model, BlockSegmenter):
            segmenter, model = model, steps_of(model.estimator_)[-1]
            if has_rows and np.ndim(next(iter(y))):  # type: ignore[arg-type]
                X, y = segmenter._labelled_blocks(X, y, _MOST_DOTS * len(model.classes_))
            elif has_rows:
                X = np.asarray(X) / divisor(np.asarray(X).dtype, segmenter.rescale)
            X = through_front(segmenter.estimator_, X)[1] if has_rows else None
            unit = segmenter._pixel_unit() if model is segmenter.estimator_ else 1.0
        if not isinstance(model, HistogramNaiveBayes | GaussianClassifier | GaussianMixtureBayes):
            raise ValueError(f"A {type(model).__name__} has no histograms or Gaussians to draw.")
        check_is_fitted(model)
        if not has_rows or isinstance(model, HistogramNaiveBayes):
            return model, None, None, unit
        rows = model._read(X)
        # A segmenter's classifier was trained on integer pixels rescaled to [0, 1].
        scale = divisor(np.asarray(X).dtype, True) if isinstance(X, np.ndarray) else 1.0
        if scale > 1 and np.nanmax(abs(model.means_)) <= 1 and np.mean(X) > 2:
            return model, rows / scale, np.asarray(y), scale
        return model, rows, np.asarray(y), unit

    def _chosen(self, names: list[str], most: int) -> list[int]:
        features = range(min(most, len(names))) if self.features is None else self.features
        given: list[Any] = [features] if np.isscalar(features) else list(features)
        chosen = [names.index(f) if f in names else f for f in given]
        if not 1 <= len(chosen) <= most or any(j not in range(len(names)) for j in chosen):
            raise ValueError(
                f"features must name at most {most} of the {len(names)} features; got {features!r}."
            )
        return chosen

    def _histogram(self, k: int, j: int, style: dict[str, Any]) -> Any:
        model = self._model
        n_bins = model.n_bins_[k, j]
        counts = model.histograms_[k, j, :n_bins]
        edges = model.bin_edges_[k, j, : n_bins + 1] * self._unit
        if (categories := model.categories_[j]) is not None:
            ticks = np.arange(n_bins)[:: n_bins // 16 + 1]
            self.ax_.set_xticks(ticks, list(map(plain_text, categories[ticks])))
        density = ratio(counts, counts.sum() * np.diff(edges))
        return self.ax_.stairs(density, edges, fill=True, alpha=0.55, **style)

    def _bell(self, k: int, j: int, style: dict[str, Any]) -> Any:
        model = self._model
        shares, means, covariances = _gaussians(model, k, [j])
        spreads = np.sqrt(covariances[:, 0])
        x = np.linspace((means - 4 * spreads).min(), (means + 4 * spreads).max(), 400)
        if getattr(model, "tails", "gaussian") == "gaussian":
            bells = np.exp(-0.5 * ratio(x - means, spreads) ** 2) * ratio(np.sign(spreads), spreads)
            density = shares @ bells / np.sqrt(2 * np.pi)
        else:  # the model integrates out the features that are missing
            rows = np.where(np.arange(model.n_features_in_) == j, x[:, None], np.nan)
            density = np.exp(model.discriminant().log_likelihood(rows)[k])
        return self.ax_.plot(x * self._unit, density / self._unit, **style)[0]

    def _ellipses(
        self, shares: Array, means: Array, covariances: Array, style: dict[str, Any]
    ) -> Any:
        from matplotlib.patches import Ellipse

        means, covariances = means * self._unit, covariances * self._unit**2
        centres = self.ax_.plot(*means[shares > 0].T, "+", markersize=9, **style)[0]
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
        return centres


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
