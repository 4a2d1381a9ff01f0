"""The migration from format 1 to format 2.

Format 1 was an object's ``__dict__``, with statistics but no model. So the ``format1_`` modules
estimate the model as that release did. They work on plain dicts and arrays, and share no code or
constant with today's estimation, which is then free to change.
"""

from typing import Any

from . import format1_decisions, format1_gaussians, format1_histograms, format1_images

# For each class name, a function that edits the saved form in place.
_MIGRATIONS = {
    **format1_decisions.MIGRATIONS,
    **format1_gaussians.MIGRATIONS,
    **format1_histograms.MIGRATIONS,
    **format1_images.MIGRATIONS,
}
_PRIVATE = {
    *("_statistics", "_settings", "_classes_are_declared"),
    *("_reject_cost", "_decisions", "_prior_ratios", "_output", "_positives"),
    *("_trained", "_trained_on", "_fitted_scales"),
}


def from_format1(class_names: list[str], state: dict[str, Any]) -> dict[str, Any]:
    """The saved form of an object whose class and base classes have these names."""
    state = {name: _retagged(value) for name, value in state.items() if name != "_format"}
    saved = {
        "format": 2,
        "attributes": {name: value for name, value in state.items() if name not in _PRIVATE},
        "fitted": {name[1:]: value for name, value in state.items() if name in _PRIVATE},
    }
    for name in class_names:
        if name in _MIGRATIONS:
            _MIGRATIONS[name](saved)
    return saved


def _retagged(value: Any) -> Any:
    """Records with the tag of format 2, and mappings as dicts unless that could read as a tag."""
    if type(value) is not dict:
        return value
    if value["_record"] != "mapping":
        return {key.lstrip("_"): _retagged(item) for key, item in value.items()}
    keys, values = value["keys"], list(map(_retagged, value["values"]))
    if "record" in keys:
        return {"record": "mapping", "keys": keys, "values": values}
    return dict(zip(keys, values))
