"""Format 1 of costs and ROC curves."""

from collections.abc import Callable
from typing import Any

MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {}
