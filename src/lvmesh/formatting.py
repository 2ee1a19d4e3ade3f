"""Numbers and lists of indices as text, for messages, tables and pages."""

from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

STORED_DECIMALS = 4
"""Precision of `measurements.json` and the CSV tables. Every displayed value is rounded from it, once."""


def format_number(value: float, decimals: int = 0) -> str:
    """Round the stored value with ties away from zero, exactly as JavaScript's `toFixed` does."""
    stored_value = Decimal(round(float(value), STORED_DECIMALS))
    return f"{stored_value.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP):zf}"


def format_indices(noun: str, indices: Iterable[int]) -> str:
    """Return "slice 3" or "slices 3, 4", for the `noun` "slice"."""
    numbers = list(map(str, indices))
    return f"{noun}{'s' * (len(numbers) != 1)} {', '.join(numbers)}"
