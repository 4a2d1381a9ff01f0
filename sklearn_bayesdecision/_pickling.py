"""Pickles hold parameters, plain arrays and a format number, under the public class path."""

from dataclasses import fields
from typing import Any

from ._core.bins import Bins
from ._core.histograms import Histograms
from ._core.mixture import MixtureStatistics
from ._core.moments import KINDS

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

    def __getstate__(self) -> dict[str, Any]:
        state = {name: _to_plain(value) for name, value in vars(self).items() if name != "_model"}
        return {**state, "_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {found} by a newer release of "
                f"sklearn-bayesdecision; this one reads up to format {FORMAT}. Upgrade to load it."
            )
        vars(self).update({name: _from_plain(value) for name, value in state.items()})


def _to_plain(value: Any) -> Any:
    if type(value) is dict:  # as two lists, since skops cannot save keys such as those of costs
        return {
            "_record": "mapping",
            "keys": list(value),
            "values": list(map(_to_plain, value.values())),
        }
    if type(value) not in _NAMES:
        return value
    contents = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
    return {"_record": _NAMES[type(value)], **contents}


def _from_plain(value: Any) -> Any:
    if type(value) is not dict:
        return value
    if value["_record"] == "mapping":
        return dict(zip(value["keys"], map(_from_plain, value["values"])))
    contents = {name: _from_plain(item) for name, item in value.items() if name != "_record"}
    return _RECORDS[value["_record"]](**contents)
