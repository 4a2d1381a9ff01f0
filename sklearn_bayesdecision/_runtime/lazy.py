"""Attributes that are computed at their first use, and then stored."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, Self, TypeVar, cast, overload

T = TypeVar("T")


class lazy(Generic[T]):
    """``functools.cached_property`` without the lock on which a forked child hangs in Python 3.11.

    Threads that ask at once may each compute the value; all get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> T: ...

    def __get__(self, instance: object, owner: type) -> Self | T:
        if instance is None:
            return self
        return vars(instance).setdefault(self.name, self.compute(instance))


def lazy_names(instance: object) -> frozenset[str]:
    """The lazy attributes of an object's class, inherited ones included."""
    return _lazy_names(cast(Any, type(instance)))


@cache
def _lazy_names(owner: Any) -> frozenset[str]:
    return frozenset(name for name in dir(owner) if isinstance(getattr(owner, name, None), lazy))


def forget(instance: object) -> None:
    """Drop the stored values of the lazy attributes, so that they are computed anew."""
    state = vars(instance)
    for name in state.keys() & lazy_names(instance):
        del state[name]
