"""Draw a segmentation beside its image."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._base import through_front
from .._data.parameters import number
from .._data.tables import refuse_dask
from .._image.images import Image, as_sliceable, read_images
from .._image.masks import is_labelled
from .._image.nodata import has_data
from .._image.preview import Plane, Preview, class_numbers, errors, preview
from .._runtime.arrays import Array
from .map_panels import MapPanels, by_class, stretched
from .style import COLOURS, class_colours, plain_text


class SegmentationDisplay:
    """The image, the map over it, the posterior, and the errors against a truth.

    A large image is drawn at the size of a screen, and of a volume one slice is drawn.

    Parameters
    ----------
    image : array-like of shape (height, width), or with bands at ``channel_axis``
        A volume has a depth too.
    prediction : array-like of the image's shape without its bands
    proba : array-like of that shape and then n_classes, optional
    truth : array-like of the prediction's shape, optional
    classes : array-like of shape (n_classes,), optional
        By default, the labels that are drawn.
    unlabeled : label, optional
        Pixels with this label are left clear, and in ``truth`` are not scored.
    channel_axis : int, optional
    nodata : float, optional
        Pixels with this value, or NaN, are hatched and not scored.
    strokes : array-like of the prediction's shape, optional
        The training labels, to draw on the image.
    class_names : sequence or mapping from label, optional
    colors : sequence or mapping from label, optional
        Any matplotlib colours.
    opacity : float in [0, 1], default=0.55
        That of the map over the image.
    bands : int or three of them, optional
        The band to draw in grey, or those to draw as red, green and blue. By default the first
        three, or three far apart if there are more than 12.
    slice_index : int, optional
        The slice of a volume; by default the middle one.
    slice_axis : int, default=0
    spacing : sequence of float, optional
        The distance between pixels along each axis, which sets the aspect.

    Attributes
    ----------
    ax_ : ndarray of matplotlib Axes
        One for each panel: two, and one more for each of ``proba`` and ``truth``.
    figure_ : matplotlib Figure

    See Also
    --------
    BayesSegmenter : Makes the segmentation.
    BayesSegmenter.accuracy_report : The errors as a table.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_bayesdecision import SegmentationDisplay
    >>> image = np.random.default_rng(0).random((20, 20))
    >>> len(SegmentationDisplay.from_predictions(image, image > 0.4, truth=image > 0.5).ax_)
    3
    """

    _preview: Preview | None = None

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
        strokes: ArrayLike | None = None,
        class_names: Any = None,
        colors: Any = None,
        opacity: float = 0.55,
        bands: Any = None,
        slice_index: int | None = None,
        slice_axis: int = 0,
        spacing: Any = None,
    ) -> None:
        self.image = image
        self.prediction = prediction
        self.proba = proba
        self.truth = truth
        self.classes = classes
        self.unlabeled = unlabeled
        self.channel_axis = channel_axis
        self.nodata = nodata
        self.strokes = strokes
        self.class_names = class_names
        self.colors = colors
        self.opacity = opacity
        self.bands = bands
        self.slice_index = slice_index
        self.slice_axis = slice_axis
        self.spacing = spacing

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        image: ArrayLike,
        truth: ArrayLike | None = None,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Segment one image, or one slice of a volume, and draw the result.

        The display's ``prediction`` and ``proba`` hold only the pixels that are drawn.

        Parameters
        ----------
        estimator : fitted BayesSegmenter or BlockSegmenter
        image : array-like
        truth : array-like of the image's shape without its bands, optional
        ax : sequence of matplotlib Axes, optional
        **options
            ``strokes`` and the parameters after it, as for the class.

        Returns
        -------
        SegmentationDisplay
        """
        segmenter, image = through_front(estimator, image)
        check_is_fitted(segmenter)
        shared = "unlabeled", "channel_axis", "nodata", "spacing"
        options = {name: getattr(segmenter, name, None) for name in shared} | options
        display = cls(image, [], truth=truth, classes=segmenter.classes_, **options)
        view, maps = display._read(segmenter._read(image).items, ["truth", "strokes"])
        plane = Plane.of(view.shape[:-1], display.slice_axis, display.slice_index)
        display._preview = found = preview(segmenter, view, plane, maps.get("truth"))
        display.prediction, display.proba = found.prediction, found.proba
        return display.plot(ax)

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

    def _read(self, images: list[Image], names: list[str]) -> tuple[Image, dict[str, Image]]:
        """The one image, and those of the named maps that are given."""
        maps = {name: as_sliceable(v) for name in names if (v := getattr(self, name)) is not None}
        shape = images[0].shape[:-1]
        sizes = {name: m.shape[:-1] if name == "proba" else m.shape for name, m in maps.items()}
        if len(images) > 1 or any(size != shape for size in sizes.values()):
            raise ValueError(
                f"Expected one image and maps of its size; got {np.shape(self.image)} and {sizes}."
            )
        for values in maps.values():
            refuse_dask(values, type(self).__name__)
        return images[0], maps

    def _drawn(self) -> tuple[Image, dict[str, Image], Preview]:
        """The image, the maps that are given at its full size, and what to draw of the results."""
        if (found := self._preview) is not None:
            ndim = 2 + (found.plane.axis is not None)
            images = read_images(self.image, self.channel_axis, ndim=ndim).items
            return *self._read(images, ["truth", "strokes"]), found
        ndim = 3 if as_sliceable(self.prediction).ndim == 3 else 2
        images = read_images(self.image, self.channel_axis, ndim=ndim).items
        image, maps = self._read(images, ["prediction", "proba", "truth", "strokes"])
        plane = Plane.of(image.shape[:-1], self.slice_axis, self.slice_index)
        proba, counts = plane.thinned(maps["proba"]) if "proba" in maps else None, np.zeros(2)
        if "truth" in maps:
            labels = maps["prediction"], maps["truth"]
            counts = plane.count_errors(image, *labels, self.unlabeled, self.nodata)
        return image, maps, Preview(plane, plane.thinned(maps["prediction"]), proba, counts)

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
        image, maps, (plane, prediction, proba, (n_wrong, n_scored)) = self._drawn()
        opacity, pixels = number("opacity", self.opacity, 0, 1), plane.thinned(image)
        valid = has_data(pixels, self.nodata)
        picture = stretched(pixels, valid, self.bands)
        if self.classes is None:
            classes = np.unique(np.asarray(prediction)[is_labelled(prediction, self.unlabeled)])
        else:
            classes = np.asarray(self.classes)
        names = by_class("class_names", self.class_names, classes, classes.tolist())
        colours = by_class("colors", self.colors, classes, class_colours(len(classes)))

        n_panels = 2 + (proba is not None) + ("truth" in maps)
        panels = MapPanels(ax, n_panels, plane, self.spacing, valid, names)
        self.ax_, self.figure_, grey = panels.axes, panels.axes[0].figure, picture.mean(axis=2)
        panels.show(0, picture, "Image" if plane.axis is None else f"Image, slice {plane.index}")
        if "strokes" in maps:
            panels.overlay(
                0, plane.thinned_strokes(maps["strokes"], self.unlabeled, classes), colours
            )
        panels.show(1, grey, "Segmentation")
        panels.overlay(1, class_numbers(prediction, classes), colours, opacity)
        panels.legend(1, names, colours, with_no_data=True)
        if proba is not None:
            self._show_posterior(panels, proba, names)
        if "truth" in maps:
            wrong = errors(prediction, plane.thinned(maps["truth"]), valid, self.unlabeled)[0]
            panels.show(-1, grey, f"Errors: {n_wrong / max(n_scored, 1):.2%}")
            panels.overlay(-1, np.where(wrong, 0, -1), [COLOURS[5]])
            panels.legend(-1, ["wrong"], [COLOURS[5]])
        return self

    def _show_posterior(self, panels: MapPanels, proba: Array, names: list[Any]) -> None:
        is_pair = proba.shape[2] == len(names) == 2
        title = f"Posterior of class {plain_text(names[1])}" if is_pair else "Highest posterior"
        shown = panels.show(2, proba[..., 1] if is_pair else proba.max(axis=2), title, "viridis")
        self.figure_.colorbar(shown, cax=self.ax_[2].inset_axes([1.03, 0, 0.04, 1]))
