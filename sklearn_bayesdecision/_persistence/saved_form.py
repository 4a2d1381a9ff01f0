"""What a pickle holds: plain containers and arrays, under names that are part of the format.

The saved form of an object is ``{"format": 2, "attributes": ..., "fitted": ...}``. ``attributes``
are its parameters and public attributes. ``fitted`` is its private state, such as the statistics
and the model, under the names that its class declares. A dataclass is saved as a dict of its
fields, with the name that it was registered under as "record".
"""

import copyreg
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import Any, ClassVar, TypeVar

from .._runtime.lazy import lazy_names
from .format1 import from_format1

FORMAT = 2

Record = TypeVar("Record", bound=type)

_RECORDS: dict[str, type] = {}
_RECORD_NAMES: dict[type, str] = {}
_PUBLIC_CLASSES: dict[str, Any] = {}


def record(name: str) -> Callable[[Record], Record]:
    """Let a dataclass be saved. ``name`` and the names of its fields become part of the format."""

    def register(cls: Record) -> Record:
        _RECORDS[name], _RECORD_NAMES[cls] = cls, name
        return cls

    return register


class Picklable:
    """An object that is pickled in the saved form. Lazy attributes are saved only if declared."""

    # From the name in the saved form to the private attribute. Those of base classes count too.
    _saved: ClassVar[dict[str, str]] = {}

    @classmethod
    def _all_saved(cls) -> dict[str, str]:
        declared = (vars(base).get("_saved", {}) for base in cls.__mro__)
        return {name: attribute for own in declared for name, attribute in own.items()}

    def __getstate__(self) -> dict[str, Any]:
        declared, fitted = self._all_saved(), {}
        for name, attribute in declared.items():
            # It may be unfitted, or a stream with too few rows for a model so far.
            with suppress(AttributeError, ValueError):
                fitted[name] = getattr(self, attribute)
        left_out = lazy_names(self) | set(declared.values())
        attributes = {name: value for name, value in vars(self).items() if name not in left_out}
        return {"format": FORMAT, "attributes": _to_plain(attributes), "fitted": _to_plain(fitted)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if "_format" in saved:
            saved = from_format1([base.__name__ for base in type(self).__mro__], saved)
        if saved["format"] > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {saved['format']} by a newer "
                f"release of sklearn-bayesdecision; this one reads up to format {FORMAT}. Upgrade "
                "to load it."
            )
        declared = self._all_saved()
        vars(self).update(_from_plain(saved["attributes"]))
        vars(self).update({declared[name]: v for name, v in _from_plain(saved["fitted"]).items()})


def _to_plain(value: Any) -> Any:
    kind = type(value)
    if kind in _RECORD_NAMES:
        contents = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"record": _RECORD_NAMES[kind], **contents}
    if kind in (list, tuple):
        return kind(map(_to_plain, value))
    if kind is not dict:
        return value
    if all(type(key) is str and key != "record" for key in value):
        return {key: _to_plain(item) for key, item in value.items()}
    # As two lists, since skops cannot save keys such as the pairs of a table of costs.
    return {"record": "mapping", "keys": list(value), "values": _to_plain(list(value.values()))}


def _from_plain(value: Any) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_from_plain, value))
    if kind is not dict:
        return value
    contents = {key: _from_plain(item) for key, item in value.items() if key != "record"}
    if value.get("record") == "mapping":
        return dict(zip(contents["keys"], contents["values"]))
    return _RECORDS[value["record"]](**contents) if "record" in value else contents


def pickle_by_public_name(cls: type) -> None:
    """Have pickles call ``restore`` with the class's name, so that its file is free to move."""
    _PUBLIC_CLASSES[cls.__name__] = cls
    copyreg.pickle(cls, _reduce)


def _reduce(instance: Any) -> tuple[Any, ...]:
    name = type(instance).__name__
    if isinstance(instance, tuple):
        return restore, (name, *instance)
    return restore, (name,), instance.__getstate__()


def restore(name: str, *values: Any) -> Any:
    """A blank instance of the public class ``name``, or that named tuple of ``values``."""
    cls = _PUBLIC_CLASSES[name]
    return cls.__new__(cls, *values)
