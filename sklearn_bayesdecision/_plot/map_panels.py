"""The panels of a ``SegmentationDisplay``: pictures, layers of labels, and legends below them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._image.multiscale import relative_spacing
from .._image.preview import Plane
from .._runtime.arrays import Array
from .style import legend, pyplot

# In inches.
_PANEL_WIDTH, _LEGEND_DROP, _LEGEND_ROW = 3.6, 0.48, 0.17
# The characters that fit across a legend, and those that an entry's patch and gaps take.
_LEGEND_WIDTH, _ENTRY_WIDTH = 54, 6
_NO_DATA: dict[str, Any] = {"facecolor": "white", "edgecolor": "0.5", "hatch": "////"}


class MapPanels:
    """A row of Axes that show one plane. Where there is no data, their hatching shows through."""

    def __init__(
        self,
        ax: Any,
        n_panels: int,
        plane: Plane,
        spacing: Any,
        valid: Array | None,
        names: list[Any],
    ) -> None:
        steps = relative_spacing(spacing, 2 + (plane.axis is not None))
        down, across = (step for axis, step in enumerate(steps) if axis != plane.axis)
        self._plane, self._valid, self._aspect = plane, valid, down / across
        if ax is None:
            height = 3 * min(self._aspect * plane.size[0] / plane.size[1], 2)
            n_rows = -(-(len(names) + 1) // _n_columns(names))
            size = _PANEL_WIDTH * n_panels, 1.1 + height + _LEGEND_ROW * n_rows
            # Anchored below, the panels leave the legends the room that the layout gave them.
            options = {"layout": "constrained", "subplot_kw": {"anchor": "S"}}
            ax = pyplot().subplots(1, n_panels, figsize=size, **options)[1]
        self.axes = np.ravel(ax)
        if len(self.axes) != n_panels:
            raise ValueError(
                f"ax must hold {n_panels} Axes, one for each panel; got {len(self.axes)}."
            )
        self.axes[0].set_ylabel("Row")

    def show(self, panel: int, values: Array, title: str, cmap: str = "gray") -> Any:
        """Draw values in [0, 1], of shape (h, w) or (h, w, 3)."""
        ax, valid = self.axes[panel], self._valid
        ax.set(title=title, xlabel="Column")
        if valid is not None:
            ax.patch.set(**_NO_DATA)
            values = (
                np.dstack([values, valid]) if values.ndim == 3 else np.ma.array(values, mask=~valid)
            )
        return self._imshow(ax, values, cmap=cmap, vmin=0, vmax=1)

    def overlay(self, panel: int, codes: Array, colours: list[Any], opacity: float = 1.0) -> None:
        """Colour the pixels by their numbers (h, w); -1 is clear."""
        from matplotlib.colors import to_rgba

        table = [*(to_rgba(colour, opacity) for colour in colours), (0, 0, 0, 0)]
        layer = np.round(np.multiply(table, 255)).astype(np.uint8)[codes]
        if self._valid is not None:
            layer[~self._valid] = 0
        self._imshow(self.axes[panel], layer)

    def _imshow(self, ax: Any, values: Array, **options: Any) -> Any:
        height, width = self._plane.size
        extent = -0.5, width - 0.5, height - 0.5, -0.5
        return ax.imshow(values, extent=extent, aspect=self._aspect, origin="upper", **options)

    def legend(
        self, panel: int, names: list[Any], colours: list[Any], with_no_data: bool = False
    ) -> None:
        from matplotlib.patches import Patch
        from matplotlib.transforms import offset_copy

        ax, handles = self.axes[panel], [Patch(color=colour) for colour in colours]
        if with_no_data and self._valid is not None:
            handles, names = [*handles, Patch(**_NO_DATA)], [*names, "no data"]
        legend(
            ax,
            handles,
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=offset_copy(ax.transAxes, ax.figure, y=-_LEGEND_DROP),
            ncols=_n_columns(names),
            fontsize="small",
            frameon=False,
            handlelength=1.2,
            columnspacing=1.0,
        )


def _n_columns(names: list[Any]) -> int:
    longest = max((len(str(name)) for name in names), default=0)
    return max(_LEGEND_WIDTH // (longest + _ENTRY_WIDTH), 1)


def by_class(name: str, given: Any, classes: Array, default: list[Any]) -> list[Any]:
    """One value for each class, from a sequence in their order or a mapping from their labels."""
    if given is None:
        return default
    if hasattr(given, "keys"):
        given = dict(given)
        return [given.get(label, own) for label, own in zip(classes.tolist(), default)]
    if isinstance(given, str) or len(given) != len(classes):
        raise ValueError(f"{name} must have one entry for each of the classes {classes.tolist()}.")
    return list(given)


def stretched(pixels: Array, valid: Array | None, bands: Any) -> Array:
    """From pixels (h, w, bands) to three channels in [0, 1], spanning the bulk of the values."""
    n_bands = pixels.shape[2]
    chosen = _default_bands(n_bands) if bands is None else np.ravel(bands).tolist()
    if len(chosen) not in (1, 3) or any(band not in range(-n_bands, n_bands) for band in chosen):
        raise ValueError(f"bands must be one or three of the {n_bands} bands; got {bands!r}.")
    channels = np.asarray(pixels)[..., np.array(chosen, dtype=int)].astype(np.float64)
    known = channels.reshape(-1, len(chosen)) if valid is None else channels[valid]
    # A photograph keeps its colours; a raster's bands each have their own range.
    axis = None if n_bands <= 4 and bands is None else 0
    low, high = np.percentile(known, [0.5, 99.5], axis=axis) if len(known) else (0.0, 1.0)
    channels = np.nan_to_num((channels.clip(low, high) - low) / np.where(high > low, high - low, 1))
    return np.broadcast_to(channels.astype(np.float32), (*channels.shape[:2], 3))


def _default_bands(n_bands: int) -> Sequence[int]:
    if n_bands > 12:
        return [n_bands * 5 // 6, n_bands // 3, n_bands // 8]
    return range(3 if n_bands >= 3 else 1)
