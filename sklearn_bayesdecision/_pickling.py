"""Pickles hold parameters, plain arrays and a format number, under the public class path."""

from dataclasses import fields
from typing import Any

from ._core.bins import Bins
from ._core.histograms import Histograms
from ._core.mixture import MixtureStatistics
from ._core.moments import KINDS

PACKAGE = "sklearn_bayesdecision"
FORMAT = 1

# These names and their records' field names are part of the format.
_RECORDS: dict[str, Any] = {
    **KINDS,
    "bins": Bins,
    "histograms": Histograms,
    "mixture": MixtureStatistics,
}
_NAMES = {record: name for name, record in _RECORDS.items()}


class Picklable:
    """Saves every attribute but ``_model``, which is rebuilt from ``_statistics`` on first use."""

    def __init_subclass__(cls, public: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if public:
            cls.__module__ = PACKAGE

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_model"}
        if "_statistics" in state:
            state["_statistics"] = _to_plain(state["_statistics"])
        return {**state, "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {found} by a newer release of "
                f"sklearn-bayesdecision; this one reads up to format {FORMAT}. Upgrade to load it."
            )
        if "_statistics" in state:
            state["_statistics"] = _from_plain(state["_statistics"])
        vars(self).update(state)


def _to_plain(value: Any) -> Any:
    if type(value) not in _NAMES:
        return value
    contents = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
    return {"record": _NAMES[type(value)], **contents}


def _from_plain(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    contents = {name: _from_plain(item) for name, item in value.items() if name != "record"}
    return _RECORDS[value["record"]](**contents)
