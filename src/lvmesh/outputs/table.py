"""A CSV encoder whose output pandas and spreadsheet programs parse correctly."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lvmesh.atomic import write_atomically

DECIMALS = 4
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    filtered: bool = True
    """Whether the workbook's header has filter buttons."""
    marks: Mapping[tuple[int, str], str] = field(default_factory=dict)
    """By row index and column, `below` or `above` for a number that the workbook highlights."""


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    values = [[_round_cell(row.get(column)) for column in columns] for row in rows]
    write_atomically(path, encode_csv(Sheet(path.stem, columns, values)))


def encode_csv(sheet: Sheet) -> bytes:
    return encode_with_bom(format_csv((sheet.columns, *sheet.rows)))


def format_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        # The apostrophe keeps a spreadsheet from running the text as a formula.
        [f"'{v}" if isinstance(v, str) and v.lstrip().startswith(_FORMULA_STARTS) else v for v in row]
        for row in rows
    )
    return text.getvalue()


def encode_with_bom(text: str) -> bytes:
    """Encode `text` as UTF-8 with a byte-order mark, which Excel needs to detect the encoding."""
    return text.encode("utf-8-sig", "replace")


def _round_cell(value: Any) -> Any:
    return round(value, DECIMALS) if isinstance(value, float) else value
