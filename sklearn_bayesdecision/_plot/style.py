"""What the displays share: the late import of matplotlib, and the colours."""

from typing import Any

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"]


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


def class_colours(n_classes: int) -> list[Any]:
    if n_classes <= len(COLOURS):
        return COLOURS[:n_classes]
    return [pyplot().colormaps["cividis"](k / (n_classes - 1)) for k in range(n_classes)]
