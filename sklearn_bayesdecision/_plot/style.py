"""What the displays share: the late import of matplotlib, the colours and the legends."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]
# How much a step in red, green and blue shows.
_VISIBILITY = 3, 4, 2


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "Drawing needs matplotlib. Install it with: pip install matplotlib "
            "(it is sklearn-bayesdecision's extra 'plot')."
        ) from error
    return matplotlib.pyplot


def axes(ax: Any) -> Any:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def class_colours(n_classes: int) -> list[str]:
    """The palette, then always the colour least like those so far. None is grey, as maps are."""
    colours = COLOURS[: min(n_classes, COLOURS.index("#000000"))]
    candidates = np.array(list(product(range(0, 256, 17), repeat=3)))
    candidates = candidates[np.ptp(candidates, axis=1) > 90]
    gaps = np.full(len(candidates), np.inf)
    for k in range(n_classes):
        if k == len(colours):
            colours.append("#" + bytes(candidates[gaps.argmax()].tolist()).hex())
        steps = candidates - list(bytes.fromhex(colours[k][1:]))
        gaps = np.minimum(gaps, np.square(steps) @ _VISIBILITY)
    return colours


def plain_text(label: object) -> str:
    """A user's label as text that matplotlib draws as it is, and never reads as a formula."""
    return str(label).replace("$", r"\$")


def legend(
    ax: Any, handles: Sequence[Any], labels: Sequence[object], title: object = None, **options: Any
) -> Any:
    """A legend on an Axes or a Figure whose labels and title, given raw, show as plain text."""
    # matplotlib drops an entry whose label starts with "_", so the texts are set afterwards.
    title = None if title is None else plain_text(title)
    drawn = ax.legend(list(handles), ["label"] * len(labels), title=title, **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(plain_text(label))
    return drawn
