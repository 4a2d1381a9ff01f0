"""Numbers and ISO dates that arrive as text, as ``read_csv`` leaves them beside a stray "?"."""

import datetime
import math
from typing import Any

_FEWEST_LEVELS = 20
_TRIED_LEVELS = 500
_NEARLY_ALL = 0.9


def parsed_number(value: Any) -> float:
    """NaN unless the value is a finite number, or the text of one."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def parsed_date(value: Any) -> Any:
    """Text as a ``datetime``, or None if it is no ISO date. Other values stay as they are."""
    if not isinstance(value, str):
        return value
    try:
        return datetime.datetime.fromisoformat(value) if value[4:5] == "-" else None
    except ValueError:
        return None


def kind_of_levels(levels: list[Any]) -> str:
    """What a column with these distinct values holds: "text number", "text date" or "category"."""
    if len(levels) < _FEWEST_LEVELS:
        return "category"
    tried = levels[:: len(levels) // _TRIED_LEVELS + 1]
    if sum(isinstance(parsed_date(v), datetime.date) for v in tried) >= _NEARLY_ALL * len(tried):
        return "text date"
    numbers = [value for value in tried if not math.isnan(parsed_number(value))]
    if len(numbers) < _NEARLY_ALL * len(tried):
        return "category"
    if not all(isinstance(value, str) and value.isdigit() for value in numbers):
        return "text number"
    # Digits alone are codes, unless a stray word is why they are text. Postcodes have one length.
    has_stray = not all(str(level).isdigit() for level in levels)
    return "text number" if has_stray and len(set(map(len, numbers))) > 1 else "category"
