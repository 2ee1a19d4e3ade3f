"""Reading a lab's table of reference ranges, and the copy of it that a cohort keeps for new studies."""

import difflib
import re
from collections import defaultdict
from pathlib import Path

import msgspec

from lvmesh.atomic import write_atomically
from lvmesh.errors import InputError, OutputError
from lvmesh.measurements.catalogue import MEASURES
from lvmesh.measurements.definitions import Measure
from lvmesh.measurements.reference_ranges import ReferenceRange, ReferenceRanges
from lvmesh.options import SEX_BY_SPELLING
from lvmesh.tables.files import STATE_DIRECTORY
from lvmesh.tables.spreadsheet import MISSING_VALUES, find_table, normalise_heading

type RangesSource = Path | str | ReferenceRanges
"""The path of a table, the text `none`, or rows that were read already."""

MAX_ROW_COUNT = 2000
_REQUIRED_FIELDS = ("measure", "lower", "upper")
_HEADINGS = {
    "measure": ("measure", "parameter"),
    "sex": ("sex", "gender"),
    "age_min": ("age_min", "min_age", "age_from"),
    "age_max": ("age_max", "max_age", "age_to"),
    "lower": ("lower", "low", "lower_limit", "min"),
    "upper": ("upper", "high", "upper_limit", "max"),
    "unit": ("unit", "units"),
}
_FIELD_BY_HEADING = {name.replace("_", ""): field for field, names in _HEADINGS.items() for name in names}
_COHORT_COPY = f"{STATE_DIRECTORY}/reference-ranges.json"


def resolve_ranges(source: RangesSource | None) -> ReferenceRanges | None:
    """Return the rows of `source`. None, which leaves stored ranges unchanged, stays None."""
    if source is None or isinstance(source, tuple):
        return source
    return () if source == "none" else read_ranges(Path(source))


def read_ranges(path: Path) -> ReferenceRanges:
    """Read the CSV file or workbook at `path`. An error names the line, and nothing is guessed."""
    header, lines = find_table(path, lambda cells: "measure" in map(_get_field, cells), "measure")
    line, rows_by_measure = header, defaultdict[str, dict[ReferenceRange, int]](dict)
    try:
        field_names = _read_header(header.cells)
        for count, line in enumerate(lines):
            if count >= MAX_ROW_COUNT:
                raise InputError(f"a table of reference ranges has at most {MAX_ROW_COUNT} rows.")
            if line.cells == header.cells:
                continue
            row = _parse_row(dict(zip(field_names, line.pad_cells(len(field_names)), strict=False)))
            for other, number in rows_by_measure[row.measure].items():
                if other != row and row.is_overlapping(other):
                    raise InputError(f"line {number} has other limits of {row.measure} for this sex and age.")
            rows_by_measure[row.measure][row] = line.number
    except InputError as error:
        raise InputError(f"{path}, line {line.number}: {error}") from error
    if not rows_by_measure:
        raise InputError(f"{path} has no rows below its header.")
    return tuple(row for rows in rows_by_measure.values() for row in rows)


def _get_field(heading: str) -> str | None:
    return _FIELD_BY_HEADING.get(re.sub("_years$|_", "", normalise_heading(heading)))


def _read_header(cells: list[str]) -> list[str | None]:
    """Return the field of each column. Other columns, such as a source, are None."""
    field_names = list(map(_get_field, cells))
    for cell, name in zip(cells, field_names, strict=True):
        if name and field_names.count(name) > 1:
            raise InputError(f'there are two "{name}" columns.')
        # Ignoring such a column would apply its rows to every subject.
        if not name and re.search(r"(^|_)(ages?|sex)(_|$)", normalise_heading(cell)):
            raise InputError(f'the column "{cell}" is unclear: use "sex", "age_min" and "age_max".')
    for name in _REQUIRED_FIELDS:
        if name not in field_names:
            raise InputError(f'there is no column "{name}".')
    return field_names


def _parse_row(cells: dict[str | None, str]) -> ReferenceRange:
    values = {name: cell for name, cell in cells.items() if name and cell.lower() not in MISSING_VALUES}
    measure = _find_measure(cells["measure"])
    if "unit" in values and _normalise_unit(values["unit"]) != _normalise_unit(measure.unit):
        raise InputError(f'{measure.column} is in "{measure.unit}", not "{values["unit"]}".')
    sex = values.get("sex", "any").lower()
    if sex not in (*SEX_BY_SPELLING, "any", "all", "both"):
        raise InputError(f'the sex "{values["sex"]}" is not f, m or empty.')
    numbers: list[float | None] = []
    for names in (("age_min", "age_max"), ("lower", "upper")):
        first, last = (_parse_number(values[name], name) if name in values else None for name in names)
        if first is not None and last is not None and first > last:
            raise InputError(f"{names[0]} ({first:g}) is greater than {names[1]} ({last:g}).")
        numbers += [first, last]
    if numbers[2:] == [None, None]:
        raise InputError("there is neither a lower nor an upper limit.")
    return ReferenceRange(measure.column, SEX_BY_SPELLING.get(sex), *numbers)


def _find_measure(text: str) -> Measure:
    """Look `text` up as a column of `cohort.csv`, or as a heading of the grouped table."""
    measures = {
        _normalise_name(name): measure
        for measure in MEASURES.values()
        if measure.is_quantity
        for name in (measure.title, measure.heading, measure.column)
    }
    if measure := measures.get(_normalise_name(text)):
        return measure
    similar = [
        measures[name].column for name in difflib.get_close_matches(_normalise_name(text), measures, 1)
    ]
    raise InputError(
        f'"{text}" is not a measure: use a column of cohort.csv, such as {(similar or ["edv_ml_m2"])[0]}.'
    )


def _normalise_name(text: str) -> str:
    return re.sub(r"^lv|[\W_]", "", text.lower().replace("²", "2"))


def _normalise_unit(text: str) -> str:
    unit = re.sub(r"[\s^]|^1(?=/)", "", text.lower().replace("²", "2"))
    return {"percent": "%", "deg": "°", "degrees": "°", "ratio": ""}.get(unit, unit)


def _parse_number(text: str, name: str) -> float:
    number = re.sub("^'?[−–-]", "-", text)
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", number):
        raise InputError(
            f'the comma in {name} "{text}" may separate decimals or thousands: use a point or none.'
        )
    if not re.fullmatch(r"[+-]?(\d{1,9}([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,2})?", number):
        raise InputError(f'{name} "{text}" is not a number.')
    return float(number.replace(",", "."))


def read_cohort_ranges(directory: Path) -> ReferenceRanges | None:
    """Return the ranges that the cohort in `directory` gives to new results; None if it has none."""
    if not (path := directory / _COHORT_COPY).is_file():
        return None
    try:
        return msgspec.json.decode(path.read_bytes(), type=tuple[ReferenceRange, ...]) or None
    except msgspec.DecodeError as error:
        raise OutputError(f"{path} is damaged: give --reference-ranges again.") from error


def write_cohort_ranges(directory: Path, ranges: ReferenceRanges) -> None:
    write_atomically(directory / _COHORT_COPY, msgspec.json.encode(ranges))
