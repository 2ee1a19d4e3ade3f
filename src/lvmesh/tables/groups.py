"""Cohort statistics: which rows count, and the distribution of each measure and kept column by group."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum, sqrt
from statistics import quantiles
from typing import Any

from lvmesh.measurements.catalogue import MEASURES
from lvmesh.tables.rows import PROVENANCE_COLUMNS, SUBJECT_COLUMNS, Row, list_outside_columns, transpose_rows
from lvmesh.tables.spreadsheet import normalise_heading
from lvmesh.tables.visits import find_visit_columns

NO_GROUP = "(none)"
MAX_LEVEL_COUNT = 12
"""A text column with more distinct values, such as an id or a comment, is not summarised."""
CATEGORY_CODES = range(6)
"""A numeric column with only these values, such as 0 and 1 or a NYHA class, is counted and not averaged."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Statistics:
    count: int
    mean: float | None = None
    sd: float | None = None
    """Sample standard deviation, with `count` − 1 degrees of freedom."""
    median: float | None = None
    q1: float | None = None
    q3: float | None = None
    """Quartiles interpolate linearly, as NumPy's, R's and Excel's do by default."""


@dataclass(frozen=True)
class Group:
    name: str
    study_count: int
    patient_count: int | None
    """None without a kept column of patients. A patient with several visits has several studies."""
    unreviewed_count: int
    """The number of its studies with status `review` and no sign-off."""
    measures: dict[str, Statistics]
    covariates: dict[str, Statistics]
    """The age, and the numeric kept columns."""
    categories: dict[str, dict[Any, int]]
    """For the sex and the other kept columns, the number of studies with each value."""
    outside_counts: dict[str, tuple[int, int]]
    """For each measure that is outside its reference range in any study, the numbers below and above."""


def rank_duplicate(row: Row) -> tuple[bool, bool, bool]:
    """Sort key for rows with the same images: accepted first, then corrected; rejected last."""
    return row["sign_off"] == "rejected", row["sign_off"] != "accepted", not row["corrected"]


def select_counted_rows(rows: Iterable[Row]) -> list[Row]:
    """Return the `rows` that enter statistics: neither failed nor rejected, and only one for each scan."""
    usable = [row for row in rows if row["status"] != "failed" and row["sign_off"] != "rejected"]
    preferred: dict[str, Row] = {}
    for row in sorted(usable, key=rank_duplicate):
        preferred.setdefault(row["same_images_as"] or row["study"], row)
    return [row for row in usable if preferred[row["same_images_as"] or row["study"]] is row]


def summarise_groups(rows: Sequence[Row], group_by: Sequence[str], keep: Sequence[str] = ()) -> list[Group]:
    """Summarise the counted rows for each combination of `group_by`. Measures without any value are omitted.

    A scan counts once in every group that lists it, so that groups may be two readings of the same scans.
    """
    rows_by_key = defaultdict(list)
    for row in rows if group_by else ():
        rows_by_key[tuple(row[column] for column in group_by)].append(row)
    groups = {
        key: counted for key, members in rows_by_key.items() if (counted := select_counted_rows(members))
    }
    counted_rows = [row for members in groups.values() for row in members]
    quantities = [column for column, measure in MEASURES.items() if measure.is_quantity]
    cells = {key: transpose_rows(members, quantities) for key, members in groups.items()}
    columns = [
        column
        for column in quantities
        if any(cells[key][column].count(None) < len(members) for key, members in groups.items())
    ]
    numeric_columns, levels = _classify_covariates(counted_rows, keep, group_by)
    patient_column, _ = find_visit_columns(keep)
    outside_columns = {name for counts in _count_outside(counted_rows) for name in counts}
    return [
        Group(
            ", ".join(NO_GROUP if value is None else str(value) for value in key),
            len(members),
            len({row[patient_column] or row["study"] for row in members}) if patient_column else None,
            sum(row["status"] == "review" and not row["sign_off"] for row in members),
            {column: _compute_statistics(cells[key][column]) for column in columns},
            {column: _compute_statistics([row[column] for row in members]) for column in numeric_columns},
            {
                column: {value: sum(row[column] == value for row in members) for value in values}
                for column, values in levels.items()
            },
            {column: (below[column], above[column]) for column in outside_columns},
        )
        for key in sorted(groups, key=lambda values: [(value is None, value) for value in values])
        for members in [groups[key]]
        for below, above in [_count_outside(members)]
    ]


def _classify_covariates(
    rows: Sequence[Row], keep: Sequence[str], group_by: Sequence[str]
) -> tuple[list[str], dict[str, list[Any]]]:
    """Return the columns to average, and the sorted values of those to count, among sex, age and `keep`."""
    merged = {SUBJECT_COLUMNS.get(normalise_heading(column)) for column in keep}
    unmerged = [column for column in ("sex", "age_years") if column not in merged]
    numeric_columns, levels = [], {}
    for column in (*unmerged, *keep):
        values = {row[column] for row in rows} - {None}
        if not values or column in (*group_by, find_visit_columns(keep)[0]):
            continue
        is_numeric = not any(isinstance(value, str) for value in values)
        is_age = SUBJECT_COLUMNS.get(normalise_heading(column)) == "age_years"
        if is_numeric and (is_age or not all(value in CATEGORY_CODES for value in values)):
            numeric_columns.append(column)
        elif len(values) <= MAX_LEVEL_COUNT:
            levels[column] = sorted(values)
    return numeric_columns, levels


def _count_outside(rows: Sequence[Row]) -> list[Counter[str]]:
    """Return the number of `rows` below, and above, the reference range of each column."""
    return [
        Counter(column for row in rows for column in list_outside_columns(row, side))
        for side in ("below", "above")
    ]


def warn_of_mixed_provenance(rows: Iterable[Row]) -> None:
    """Log a warning for each of `PROVENANCE_COLUMNS` that has several values among the counted `rows`."""
    counted = select_counted_rows(rows)
    for column in PROVENANCE_COLUMNS:
        if len(counts := Counter(row[column] for row in counted if row[column])) > 1:
            listed = ", ".join(f"{count} with {value[:12]}" for value, count in counts.most_common())
            _log.warning("The studies were not all measured alike. They differ in %s: %s.", column, listed)


def _compute_statistics(cells: list[float | None]) -> Statistics:
    if not (values := [value for value in cells if value is not None]):
        return Statistics(0)
    if len(values) == 1:
        return Statistics(1, mean=values[0], median=values[0])
    mean = fsum(values) / len(values)
    squares = fsum((value - mean) ** 2 for value in values)
    q1, median, q3 = quantiles(values, method="inclusive")
    return Statistics(len(values), mean, sqrt(squares / (len(values) - 1)), median, q1, q3)
