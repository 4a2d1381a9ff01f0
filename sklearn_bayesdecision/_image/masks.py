"""Masks of labels, and the checks for those that an image editor has spoilt."""

import warnings
from typing import Any

import numpy as np

from .._data.tables import is_missing, refuse_dask
from .._runtime.arrays import Array
from .images import COLOUR_HINT, Batch, Image, read_batch

_COLOUR_MASK_HINT = (
    " A mask holds one label for each pixel. Number the colours of a painted one with "
    "numpy.unique(mask.reshape(-1, 3), axis=0, return_inverse=True)."
)
_BLENDED = (
    "as when a mask is saved as JPEG, or resized or drawn with blended edges. Save masks as PNG "
    "and resize them by nearest neighbour, or round this one to its true labels."
)


def read_masks(masks: Any, images: Batch) -> list[Image]:
    """One array of labels for each image."""
    items = read_batch(masks, images.items[0].ndim - 1, "masks", _COLOUR_MASK_HINT).items
    shapes = [item.shape for item in items], [item.shape[:-1] for item in images.items]
    if shapes[0] != shapes[1]:
        described = [
            f"{len(group)} of shape {' or '.join(map(str, dict.fromkeys(group)))}"
            for group in shapes
        ]
        hint = COLOUR_HINT if images.form == "stack" else ""
        raise ValueError(
            f"Each image needs a mask of its own shape. Masks: {described[0]}; images: "
            f"{described[1]}.{_COLOUR_MASK_HINT if shapes[0][0][-1] in (3, 4) else hint}"
        )
    for item in items:
        refuse_dask(item, "This method")
    return items


def is_labelled(mask: Array, unlabeled: Any) -> Array:
    labelled = ~np.ma.getmaskarray(mask)
    if unlabeled is not None:
        values = np.asarray(mask)
        labelled &= values == values if is_missing(unlabeled) else values != unlabeled
    return labelled


def refuse_fractions(labels: Array) -> None:
    if labels.dtype.kind == "f" and (labels > np.floor(labels)).any():
        raise ValueError(f"Unknown label type: a mask has continuous values, {_BLENDED}")


def refuse_blended(mask: Array, unlabeled: Any) -> None:
    """Refuse a piece of a mask in which many labels are only speckles or ramps between others.

    Thin strokes and single points pass: few of their neighbours have another label, or their
    labels are not in between those of their neighbours.
    """
    if mask.dtype.kind not in "iuf" or min(mask.shape[-2:]) < 3:
        return
    values = np.where(is_labelled(mask, unlabeled), np.asarray(mask), np.nan).astype(np.float64)
    centres = values[..., 1:-1, 1:-1]
    labelled = centres == centres
    sides = np.s_[:-2, 1:-1], np.s_[2:, 1:-1], np.s_[1:-1, :-2], np.s_[1:-1, 2:]
    neighbours, centres = np.array([values[..., *s][labelled] for s in sides]), centres[labelled]
    labels, codes, sizes = np.unique(centres, return_inverse=True, return_counts=True)
    if len(labels) < 3:
        return
    n_known, n_same = (
        np.bincount(codes, found.sum(axis=0))
        for found in (neighbours == neighbours, neighbours == centres)
    )
    speckles = (n_known >= sizes) & (n_same < 0.45 * n_known)
    between = (neighbours < centres).any(axis=0) & (neighbours > centres).any(axis=0)
    ramps = (n_same < 0.7 * n_known) & (np.bincount(codes, between) > 0.8 * sizes)
    is_numbering = labels[-1] - labels[0] < 2 * len(labels)
    for suspects, least in [(speckles, 20)] if is_numbering else [(speckles, 5), (ramps, 2)]:
        if suspects.sum() >= least and sizes[suspects].sum() < labelled.size / 2:
            raise ValueError(
                f"A mask has {suspects.sum()} or more labels that lie only in specks or along "
                f"the edges of others, {_BLENDED}"
            )


def check_known_labels(truth: Array, classes: Array) -> None:
    """A test mask may hold a class that training lacked, but not the same classes recoded."""
    unknown = ~np.isin(truth, classes)
    if not unknown.any():
        return
    found, known = set(truth[unknown].tolist()), set(classes.tolist())
    message = (
        f"{unknown.mean():.0%} of the masks' labels, such as {sorted(found, key=str)[:5]}, are not "
        f"among the classes {classes.tolist()[:20]}. Use the labels that the fit used, and "
        "unlabeled for pixels that are not to be scored."
    )
    if unknown.all() or (len(known) == 2 and known | found in ({0, 1, 255}, {0, 1, 65535})):
        raise ValueError(message)
    if unknown.mean() > 0.1:
        warnings.warn(f"{message} They count as errors.", stacklevel=3)
