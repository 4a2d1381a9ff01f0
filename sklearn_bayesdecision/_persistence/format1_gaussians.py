"""Format 1 of the Gaussian, mixture and least-squares classifiers."""

from collections.abc import Callable
from typing import Any

MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {}
