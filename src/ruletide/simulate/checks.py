"""The check on a simulator's numeric settings."""

from __future__ import annotations

import math

from ruletide.model.errors import OptionError


def check_range(settings: object, *names: str, low: float = 0, high: float = math.inf) -> None:
    """Raise `OptionError` unless each of the named attributes is from `low` to `high`."""
    for name in names:
        value = getattr(settings, name)
        if not low <= value <= high:
            bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
            raise OptionError(f"{type(settings).__name__}.{name} must be {bounds}, not {value!r}")
