"""Draw a segmentation beside its image."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base import through_front
from .._image.images import read_images
from .._image.masks import is_labelled
from .._image.nodata import has_data
from .._runtime.arrays import Array
from .style import COLOURS, class_colours, pyplot

_LONGEST_SIDE = 2000


class SegmentationDisplay:
    """The image, the mask over it, the posterior, and the errors against a truth.

    Parameters
    ----------
    image : array-like of shape (height, width), or with bands at ``channel_axis``
        Three or more bands are drawn as the first three, in colour.
    prediction : array-like of shape (height, width)
    proba : array-like of shape (height, width, n_classes), optional
    truth : array-like of shape (height, width), optional
    classes : array-like of shape (n_classes,), optional
        By default, the labels that occur.
    unlabeled : label, optional
        Pixels with this label are left clear, and in ``truth`` are not scored.
    channel_axis : int, optional
    nodata : float, optional
        Pixels with this value, or NaN, are drawn black and not scored.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
        One for each panel: two, and one more for each of ``proba`` and ``truth``.
    figure_ : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import SegmentationDisplay
    >>> image = np.random.default_rng(0).random((20, 20))
    >>> len(SegmentationDisplay.from_predictions(image, image > 0.4, truth=image > 0.5).ax_)
    3
    """

    def __init__(
        self,
        image: ArrayLike,
        prediction: ArrayLike,
        *,
        proba: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        unlabeled: Any = None,
        channel_axis: int | None = None,
        nodata: float | None = None,
    ) -> None:
        self.image = image
        self.prediction = prediction
        self.proba = proba
        self.truth = truth
        self.classes = classes
        self.unlabeled = unlabeled
        self.channel_axis = channel_axis
        self.nodata = nodata

    @classmethod
    def from_estimator(
        cls, estimator: Any, image: ArrayLike, truth: ArrayLike | None = None, *, ax: Any = None
    ) -> Self:
        """Segment one image and draw the result.

        Parameters
        ----------
        estimator : fitted BlockSegmenter
        image : array-like
        truth : array-like of shape (height, width), optional
        ax : sequence of matplotlib Axes, optional

        Returns
        -------
        SegmentationDisplay
        """
        estimator, image = through_front(estimator, image)
        return cls.from_predictions(
            image,
            estimator.predict(image),
            truth,
            proba=estimator.predict_proba(image) if hasattr(estimator, "predict_proba") else None,
            classes=estimator.classes_,
            unlabeled=estimator.unlabeled,
            channel_axis=estimator.channel_axis,
            nodata=estimator.nodata,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        image: ArrayLike,
        prediction: ArrayLike,
        truth: ArrayLike | None = None,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw a segmentation that is already made.

        Parameters
        ----------
        image, prediction, truth, **options
            As for the class.
        ax : sequence of matplotlib Axes, optional

        Returns
        -------
        SegmentationDisplay
        """
        return cls(image, prediction, truth=truth, **options).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the panels.

        Parameters
        ----------
        ax : sequence of matplotlib Axes, optional
            One for each panel.

        Returns
        -------
        self
        """
        image, *others = read_images(self.image, self.channel_axis, None).items
        maps = {
            name: np.asanyarray(value)
            for name in ("prediction", "proba", "truth")
            if (value := getattr(self, name)) is not None
        }
        if others or any(values.shape[:2] != image.shape[:2] for values in maps.values()):
            shapes = {name: values.shape for name, values in maps.items()}
            raise ValueError(
                f"Expected one image and maps of its size; got {np.shape(self.image)} and {shapes}."
            )
        n_panels, (height, width) = 1 + len(maps), image.shape[:2]
        if ax is None:
            size = 3.4 * n_panels, 0.9 + 3 * min(height / width, 2)
            ax = pyplot().subplots(1, n_panels, figsize=size, layout="constrained")[1]
        self.ax_ = np.ravel(ax)
        if len(self.ax_) != n_panels:
            raise ValueError(
                f"ax must hold {n_panels} Axes, one for each panel; got {len(self.ax_)}."
            )
        self.figure_ = self.ax_[0].figure
        self._thin = (slice(None, None, -(-max(height, width) // _LONGEST_SIDE)),) * 2
        self._extent = -0.5, width - 0.5, height - 0.5, -0.5

        valid = has_data(image, self.nodata)
        valid = np.ones((height, width), dtype=bool) if valid is None else valid
        picture, prediction = _stretched(image[self._thin], valid[self._thin]), maps["prediction"]
        given = (
            prediction[is_labelled(prediction, self.unlabeled)]
            if self.classes is None
            else self.classes
        )
        classes = np.unique(given) if self.classes is None else np.asarray(given)
        self._show(self.ax_[0], picture, "Image")
        self._show(self.ax_[1], picture.mean(axis=2), "Segmentation")
        self._overlay(
            self.ax_[1],
            {str(label): prediction[self._thin] == label for label in classes},
            class_colours(len(classes)),
            0.55,
        )
        if "proba" in maps:
            self._show_posterior(self.ax_[2], maps["proba"][self._thin], classes)
        if "truth" in maps:
            scored = valid & is_labelled(maps["truth"], self.unlabeled)
            wrong = scored & (np.asarray(maps["truth"]) != prediction)
            self._show(
                self.ax_[-1],
                picture.mean(axis=2),
                f"Errors: {wrong.sum() / max(scored.sum(), 1):.2%}",
            )
            self._overlay(self.ax_[-1], {"wrong": wrong[self._thin]}, [COLOURS[5]], 1.0)
        self.ax_[0].set_ylabel("Row")
        return self

    def _show(self, ax: Any, values: Array, title: str, cmap: str = "gray") -> Any:
        ax.set(title=title, xlabel="Column")
        return ax.imshow(values, cmap=cmap, vmin=0, vmax=1, extent=self._extent)

    def _show_posterior(self, ax: Any, proba: Array, classes: Array) -> None:
        is_pair = proba.shape[2] == len(classes) == 2
        title = f"Posterior of class {classes[1]}" if is_pair else "Highest posterior"
        shown = self._show(ax, proba[..., 1] if is_pair else proba.max(axis=2), title, "viridis")
        self.figure_.colorbar(shown, cax=ax.inset_axes([1.03, 0, 0.04, 1]))

    def _overlay(
        self, ax: Any, regions: dict[str, Array], colours: list[Any], opacity: float
    ) -> None:
        from matplotlib.colors import to_rgba
        from matplotlib.patches import Patch

        layer = np.zeros((*ax.images[0].get_size(), 4))
        for region, colour in zip(regions.values(), colours):
            layer[region] = to_rgba(colour, opacity)
        ax.imshow(layer, extent=self._extent)
        handles = [Patch(color=colour, label=name) for name, colour in zip(regions, colours)]
        ax.legend(handles=handles, loc="upper right", fontsize="x-small")


def _stretched(image: Array, valid: Array) -> Array:
    """Three channels in [0, 1], spanning the bulk of the values."""
    channels = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    channels = np.asarray(channels, dtype=np.float64)
    low, high = np.percentile(channels[valid], [0.5, 99.5]) if valid.any() else (0.0, 1.0)
    return np.where(valid[..., None], (channels.clip(low, high) - low) / (high - low or 1.0), 0.0)
