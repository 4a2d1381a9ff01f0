"""Format 1 of the segmenter and the block features."""

from collections.abc import Callable
from typing import Any

MIGRATIONS: dict[str, Callable[[dict[str, Any]], None]] = {}
