"""Format 1 of ``BlockSegmenter``, which had the fixed pooling only."""

from collections.abc import Callable
from typing import Any


def _block_segmenter(saved: dict[str, Any]) -> None:
    saved["attributes"]["normalize"] = None
    fitted = saved["fitted"]
    fitted["pooling"] = {
        "record": "pooling constants",
        "clip": 5.0,
        "sigma_per_patch": 0.75,
        "truncate": 2.5,
    }
    if "trained" in fitted:
        trained_on = fitted.pop("trained_on")
        fitted["trained"] = {
            "record": "trained blocks",
            "members": [fitted["trained"]],
            "layout": trained_on["layout"],
            "normalize": None,
            "frequencies": trained_on["frequencies"],
            "context": None,
        }
        scales = trained_on["scales"]
        fitted["range"] = {"record": "training range", "scales": scales, "percentiles": None}


MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {"BlockSegmenter": _block_segmenter}
