"""Draw rows on Fisher's discriminant axes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import through_front
from .._data.labels import read_labels
from .._data.parameters import integer
from .._data.tables import refuse_dask
from .._runtime.arrays import Array
from .style import axes, class_colours, legend, plain_text

_MARKERS = "os^Dv"
_LONGEST_LEGEND = 24


class ProjectionDisplay:
    """Each class's rows on two discriminant axes, or their histograms on one.

    Parameters
    ----------
    projected : array-like of shape (n_samples, n_axes)
    y : array-like of shape (n_samples,)
    explained_variance_ratio : array-like of shape (n_axes,), optional
        For the axes' titles.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    artists_ : list of length n_classes

    See Also
    --------
    GaussianBayes.transform : The projection itself.

    References
    ----------
    R. A. Fisher, "The use of multiple measurements in taxonomic problems", Annals of Eugenics 7,
    1936.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_bayesdecision import GaussianBayes, ProjectionDisplay
    >>> X, y = load_wine(return_X_y=True)
    >>> display = ProjectionDisplay.from_estimator(GaussianBayes("tied").fit(X, y), X, y)
    >>> display.ax_.get_xlabel()
    'Discriminant 1 (69% of the separation)'
    """

    def __init__(
        self, projected: ArrayLike, y: ArrayLike, *, explained_variance_ratio: Any = None
    ) -> None:
        self.projected = np.asarray(projected, dtype=np.float64)
        self.y = y
        self.explained_variance_ratio = explained_variance_ratio

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: ArrayLike | None = None, **options: Any
    ) -> Self:
        """Draw rows as a fitted Gaussian classifier projects them.

        Parameters
        ----------
        estimator : fitted GaussianBayes or GaussianBayesCV
            It may be in a pipeline or a search.
        X : array-like of shape (n_samples, n_features)
            Best held out: with many features, training rows look further apart than new ones are.
        y : array-like of shape (n_samples,), optional
            By default, the predicted classes.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        ProjectionDisplay
        """
        refuse_dask(X, cls.__name__)
        model, rows = through_front(estimator, X)
        if not hasattr(type(model), "scalings_"):
            raise ValueError(f"{type(model).__name__} has no discriminant axes to draw.")
        projected, y = model.transform(rows), model.predict(rows) if y is None else y
        shares = model.explained_variance_ratio_
        return cls(projected, y, explained_variance_ratio=shares).plot(**options)

    def plot(
        self, ax: Any = None, *, components: Sequence[int] | None = None, max_points: int = 5000
    ) -> Self:
        """Draw the classes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
        components : sequence of one or two ints, optional
            The indices of the axes; by default the first two, or the only one.
        max_points : int, default=5000
            A scatter plot thins the larger classes to about this many points in all.

        Returns
        -------
        self
        """
        n_axes = self.projected.shape[1]
        chosen = range(min(n_axes, 2)) if components is None else components
        chosen = [integer("components", j, 0, n_axes - 1) for j in chosen]
        if len(chosen) not in (1, 2):
            raise ValueError(f"components must be one or two of the {n_axes} axes; got {chosen}.")
        classes, codes, _ = read_labels(self.y, n_rows=len(self.projected))
        groups = [self.projected[codes == k][:, chosen] for k in range(len(classes))]
        most = integer("max_points", max_points) // len(classes) + 1

        self.ax_ = ax = axes(ax)
        self.figure_ = ax.figure
        self.artists_ = self._histograms(groups) if len(chosen) == 1 else self._points(groups, most)
        titles = [*map(self._title, chosen), "Density"]
        ax.set(xlabel=titles[0], ylabel=titles[1])
        if len(classes) <= _LONGEST_LEGEND:
            legend(ax, self.artists_, classes.tolist(), loc="center left", bbox_to_anchor=(1, 0.5))
        else:
            for label, rows in zip(classes.tolist(), groups):
                place = np.append(np.median(rows, axis=0), 0)[:2]
                ax.text(*place, plain_text(label), ha="center", fontsize="x-small")
        return self

    def _histograms(self, groups: list[Array]) -> list[Any]:
        edges = np.histogram_bin_edges(np.vstack(groups), 40)
        return [
            self.ax_.stairs(
                np.histogram(rows, edges, density=True)[0],
                edges,
                fill=True,
                color=colour,
                alpha=0.6,
            )
            for rows, colour in zip(groups, class_colours(len(groups)))
        ]

    def _points(self, groups: list[Array], most: int) -> list[Any]:
        self.ax_.set_aspect("equal", adjustable="datalim")  # the axes are whitened
        return [
            self.ax_.scatter(
                *rows[:: -(-len(rows) // most)].T,
                s=14,
                color=colour,
                marker=_MARKERS[k % len(_MARKERS)],
                alpha=0.7,
                linewidths=0,
            )
            for k, (rows, colour) in enumerate(zip(groups, class_colours(len(groups))))
        ]

    def _title(self, j: int) -> str:
        if self.explained_variance_ratio is None:
            return f"Discriminant {j + 1}"
        return f"Discriminant {j + 1} ({self.explained_variance_ratio[j]:.0%} of the separation)"
