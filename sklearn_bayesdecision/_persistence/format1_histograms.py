"""Format 1 of the histogram classifier."""

from collections.abc import Callable
from typing import Any

MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {}
