"""What a fitted model is to the code that uses it: a function from rows to scores."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from .._runtime.arrays import Array
from .affine import Affine


class QuadraticForms(NamedTuple):
    """G scores ``log_norms[g] - |whiteners[g] @ (x - means[g])|^2 / 2``."""

    means: Array  # (G, d)
    whiteners: Array  # (G, r, d)
    log_norms: Array  # (G,)
    centre: Array  # (d,) a point among the means


class ClosedForm(NamedTuple):
    """Scores of complete, moderate rows as ``finish(terms(x))``, from (G, n) to (K, n).

    A caller can fold a linear map of its own, such as a DCT, into the terms.
    """

    terms: Affine | QuadraticForms
    finish: Callable[[Array], Array]


class Discriminant(Protocol):
    """A fitted model. It is never changed, so any number of threads may call it at once."""

    @property
    def chunk_rows(self) -> int:
        """How many rows to score in one call, for the work to stay in cache."""

    def scores(self, X: Array) -> Array:
        """From rows (n, d) to a new array (K, n) whose largest entry in each column wins.

        They are log posteriors, up to a term for each row, if the model has posteriors. A model
        without them may give two classes a single row, which is above 0 for the second.
        """

    def closed_form(self) -> ClosedForm | None:
        """The scores as linear or quadratic forms, where that is the fastest way to them."""


@runtime_checkable
class Typical(Protocol):
    """A discriminant that can tell when a row belongs to no class."""

    def greatest_typicality(self, X: Array) -> Array:
        """The tail probability (n,) of each row's distance to the nearest Gaussian."""


@runtime_checkable
class HasDiscriminant(Protocol):
    """A classifier that offers its model to be called on arrays of numbers, with no checks."""

    def discriminant(self) -> Discriminant | None:
        """The fitted model, or None if rows need encoding before it can score them."""
